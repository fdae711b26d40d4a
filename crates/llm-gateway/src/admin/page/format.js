// @ts-check
// Figures as text and as charts.

const NONE = "–";

/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

/** @param {number} value */
const whole = (value) => value.toLocaleString("en", { maximumFractionDigits: 0 });

/** @param {number} value */
const percent = (value) => (Number.isFinite(value) ? `${(value * 100).toFixed(value > 0 && value < 0.1 ? 1 : 0)}%` : NONE);

/** Cents are enough for a sum, but one call costs a fraction of one. @param {number} value */
function dollars(value) {
  if (!Number.isFinite(value)) return NONE;
  const digits = value > 0 && value < 0.1 ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 };
  return `$${value.toLocaleString("en", digits)}`;
}

/** A cost that leaves out some calls is only a lower bound. @param {Cost} cost @param {number} [among] */
function cost({ cost_usd, unknown_cost_calls }, among = 1) {
  if (unknown_cost_calls === 0 || among === 0) return dollars(cost_usd / among);
  return cost_usd > 0 ? `≥ ${dollars(cost_usd / among)}` : "unknown";
}

/** @param {?number} ms */
function duration(ms) {
  if (ms === null) return NONE;
  return ms < 1000 ? `${ms.toFixed(ms < 10 ? 1 : 0)} ms` : ms < 10e3 ? `${(ms / 1e3).toFixed(1)} s` : span(ms / 1e3);
}

/** @param {number} seconds */
function span(seconds) {
  if (seconds < 120) return `${Math.ceil(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

/** @param {number} width @param {Node[]} marks */
const chart = (width, marks) =>
  make("svg", { viewBox: `0 0 ${width} 1`, preserveAspectRatio: "none", "aria-hidden": "true" }, ...marks);

/** @param {number[]} values @param {string} colour */
function line(values, colour) {
  const top = Math.max(0, ...values.filter(Number.isFinite)) || 1;
  const points = values.flatMap((value, x) => (Number.isFinite(value) ? [`${x},${1 - (0.9 * value) / top}`] : []));
  return chart(Math.max(1, values.length - 1), [make("polyline", { points: points.join(" "), stroke: `var(--${colour})` })]);
}

/** Stacked bars, each a count by colour. @param {Partial<Record<string, number>>[]} columns */
function bars(columns) {
  const stacks = columns.map((column) => /** @type {[string, number][]} */ (Object.entries(column)));
  const top = Math.max(1, ...stacks.map((stack) => sum(stack.map(([, count]) => count))));
  const marks = stacks.flatMap((stack, x) => {
    let y = 1;
    return stack.map(([colour, count]) => {
      y -= count / top;
      return make("rect", { x, y, width: 0.82, height: count / top, fill: `var(--${colour})` });
    });
  });
  return chart(columns.length, marks);
}
