// Runs ahead of a flame graph, in its frame, and fits the graph's own script to that place.
'use strict';
{
  const NARROWEST = 100;
  const graph = /** @type {Window & {init?: () => void}} */ (window);
  let hasStarted = false;

  // The script keeps its zoom in the address, which a sandboxed frame may not change.
  history.replaceState = () => {};

  // It measures text as it starts, which it cannot do while the frame is folded away.
  const start = () => {
    if (hasStarted || innerWidth < NARROWEST || document.readyState !== 'complete') return;
    hasStarted = true;
    // Out of sight a frame may not be laid out, and the script would take its width for 0.
    const width = { get: () => ({ baseVal: { value: Math.max(innerWidth, NARROWEST) } }) };
    Object.defineProperty(document.querySelector('svg'), 'width', width);
    graph.init?.();
  };
  addEventListener('load', start);
  addEventListener('resize', start);
}
