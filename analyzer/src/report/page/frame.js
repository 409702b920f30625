// Runs ahead of a flame graph, in its frame, and fits the graph's own script to that place.
'use strict';
{
  // The script keeps its zoom in the address, which a sandboxed frame may not change.
  history.replaceState = () => {};

  // It cannot lay out a frame that is folded away, and so has no width.
  const graph = /** @type {Window & {init?: () => void}} */ (window);
  let hasStarted = false;
  /** @param {Event} event */
  const start = (event) => {
    if (innerWidth < 100) {
      event.stopImmediatePropagation();
    } else if (!hasStarted && document.readyState === 'complete') {
      hasStarted = true;
      graph.init?.();
    }
  };
  addEventListener('load', start);
  addEventListener('resize', start);
}
