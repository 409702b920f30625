// Draws the report's charts with uPlot, from the JSON in each figure, and switches the theme.
/* global uPlot */
'use strict';

/**
 * `Chart` in chart.rs.
 * @typedef {object} Chart
 * @property {'lines' | 'stacked' | 'bars'} shape
 * @property {number[]} seconds Where each value is, unless the shape is bars.
 * @property {string[]} labels What each bar is.
 * @property {number | null} ceiling The top of the scale, if it has a natural one.
 * @property {{name: string, values: (number | null)[]}[]} series
 */
{
  const HEIGHT = 190;
  const PALETTE = ['#0072b2', '#e69f00', '#009e73', '#cc79a7', '#56b4e9', '#d55e00', '#f0e442', '#999999'];
  const root = document.documentElement;
  const prefersDark = matchMedia('(prefers-color-scheme: dark)');
  const precise = new Intl.NumberFormat('en', { maximumFractionDigits: 2 });
  const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
  const seconds = new Intl.NumberFormat('en', { maximumFractionDigits: 6, style: 'unit', unit: 'second', unitDisplay: 'narrow' });
  /** @type {uPlot[]} */
  const plots = [];

  const ink = () => getComputedStyle(document.body).color;
  const rule = () => ink().replace('rgb(', 'rgba(').replace(')', ', 0.12)');

  /**
   * A goroutine state has one colour throughout the report.
   * @param {string} name
   * @param {number} index
   * @returns {string}
   */
  const colour = (name, index) => getComputedStyle(root).getPropertyValue(`--${name}`) || PALETTE[index % PALETTE.length];

  /**
   * The values to draw: running sums if the series are stacked, and no bar too short to see.
   * @param {Chart} chart
   * @returns {(number | null)[][]}
   */
  const heights = (chart) => {
    if (chart.shape === 'lines') return chart.series.map(({ values }) => values);
    if (chart.shape === 'bars') {
      return chart.series.map(({ values }) => {
        const least = Math.max(...values.map(Number)) / 75;
        return values.map((value) => value && Math.max(value, least));
      });
    }
    const sums = chart.seconds.map(() => 0);
    return chart.series.map(({ values }) => values.map((value, i) => (value === null ? null : (sums[i] += value))));
  };

  /**
   * Zooms every chart of time to the range that one of them shows.
   * @param {uPlot} source
   * @param {string} scale
   */
  const zoomTogether = (source, scale) => {
    const { min, max } = source.scales.x;
    if (scale !== 'x' || min === undefined || max === undefined) return;
    for (const plot of plots) {
      if (plot.cursor.drag?.x && (plot.scales.x.min !== min || plot.scales.x.max !== max)) plot.setScale('x', { min, max });
    }
  };

  /**
   * @param {Chart} chart
   * @param {number} width
   * @returns {uPlot.Options}
   */
  const options = (chart, width) => {
    const bars = chart.shape === 'bars';
    const stacked = chart.shape === 'stacked';
    const axis = { stroke: ink, grid: { stroke: rule, width: 1 }, ticks: { show: false } };
    /** @type {(x: number) => string} */
    const place = (x) => (bars ? (chart.labels[x] ?? '') : seconds.format(x));
    return {
      width,
      height: HEIGHT,
      padding: [10, 30, 0, 0],
      cursor: { y: false, points: { show: false }, drag: { x: !bars, y: false } },
      hooks: bars ? {} : { setScale: [zoomTogether] },
      scales: {
        x: bars ? { time: false, range: [-0.5, chart.labels.length - 0.5] } : { time: false },
        y: { range: (_plot, _min, max) => [0, chart.ceiling ?? (max * 1.05 || 1)] },
      },
      axes: [
        { ...axis, size: 30, space: bars ? 105 : 70, values: (_plot, xs) => xs.map(place), ...(bars && { incrs: [1, 2, 3, 4, 5, 10, 20, 50] }) },
        { ...axis, size: 52, values: (_plot, ys) => ys.map((y) => compact.format(y)) },
      ],
      bands: stacked ? chart.series.slice(1).map((_, i) => ({ series: [i + 2, i + 1] })) : [],
      series: [
        { label: bars ? 'bar' : 'at', value: (_plot, x) => (x === null ? '' : place(x)) },
        ...chart.series.map(({ name, values }, index) => /** @type {uPlot.Series} */ ({
          label: name,
          stroke: colour(name, index),
          fill: bars || stacked ? colour(name, index) : undefined,
          width: bars || stacked ? 0 : 1.5,
          points: { show: false },
          paths: bars ? uPlot.paths.bars?.({ size: [0.9, 80] }) : uPlot.paths.stepped?.({ align: 1 }),
          value: (_plot, _height, _series, i) => {
            const value = i === null ? null : values[i];
            return value === null ? '' : precise.format(value);
          },
        })),
      ],
    };
  };

  /**
   * Lets the arrow keys read the values off a chart.
   * @param {HTMLElement} figure
   * @param {uPlot} plot
   */
  const readByKeyboard = (figure, plot) => {
    figure.tabIndex = 0;
    figure.addEventListener('keydown', (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (step === undefined) return;
      event.preventDefault();
      const xs = plot.data[0];
      const index = Math.min(Math.max((plot.cursor.idx ?? -1) + step * (event.shiftKey ? 10 : 1), 0), xs.length - 1);
      plot.setCursor({ left: plot.valToPos(xs[index], 'x'), top: 1 });
    });
  };

  for (const source of document.querySelectorAll('figure > script')) {
    const figure = /** @type {HTMLElement} */ (source.parentElement);
    /** @type {Chart} */
    const chart = JSON.parse(source.textContent);
    const xs = chart.shape === 'bars' ? [...chart.labels.keys()] : chart.seconds;
    const plot = new uPlot(options(chart, figure.clientWidth), [xs, ...heights(chart)], figure);
    plots.push(plot);
    readByKeyboard(figure, plot);
    new ResizeObserver(() => requestAnimationFrame(() => plot.setSize({ width: figure.clientWidth, height: HEIGHT }))).observe(figure);
  }

  const redraw = () => plots.forEach((plot) => plot.redraw(false, true));
  prefersDark.addEventListener('change', redraw);
  document.querySelector('#theme')?.addEventListener('click', () => {
    const dark = root.dataset.theme ? root.dataset.theme === 'dark' : prefersDark.matches;
    root.dataset.theme = dark ? 'light' : 'dark';
    redraw();
  });
}
