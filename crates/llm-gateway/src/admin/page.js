// @ts-check
/**
 * @typedef {"primary" | "cache" | "fallback" | "stale" | "degraded" | "failed" | "callers_own"} Ending
 * @typedef {Record<Ending | "retries" | "cost_usd", number>} Counts
 * @typedef {"down" | "spare" | "ok" | "idle"} State
 * @typedef {{name: string, circuit: string, open_seconds: number, calls: number, failed: number,
 *   p95_latency_ms: ?number, p95_first_content_ms: ?number}} Route
 * @typedef {{name: string, state: State, routes: Route[], slots: Counts[]}} Policy
 * @typedef {{policy: string, seconds_ago: number, times: number, tenant: ?string, served: ?string, outcome: string,
 *   duration_ms: number, attempts: [string, string][]}} Trail
 * @typedef {{policies: Policy[], trails: Trail[], safe_hit_ratio: ?number, reload_error: ?string}} Status
 * @typedef {"good" | "warn" | "bad" | ""} Tone
 */

/** @type {Ending[]} */
const ENDINGS = ["primary", "cache", "fallback", "stale", "degraded", "failed", "callers_own"];
/** Worst first. @type {Record<State, [string, Tone]>} */
const STATES = { down: ["failing", "bad"], spare: ["on the spare", "warn"], ok: ["normal", "good"], idle: ["idle", ""] };
/** @type {Record<string, [string, Tone]>} */
const CIRCUITS = {
  closed: ["in service", "good"],
  paused: ["paused", "warn"],
  half_open: ["being probed", "warn"],
  open: ["circuit open", "bad"],
  forced_open: ["taken out", "bad"],
};

/**
 * Strings become text nodes, so no name from the configuration is ever read as markup.
 * @param {string} tag @param {Record<string, string | number>} attributes @param {(Node | string)[]} children
 */
function make(tag, attributes, ...children) {
  const element = ["svg", "rect", "polyline"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} text @param {Tone} tone */
const tag = (text, tone) => make("span", { class: `tag ${tone}` }, text);
/** @param {string} text */
const number = (text) => make("td", { class: "number" }, text);
/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
/** @param {Counts} counts */
const requests = (counts) => sum(ENDINGS.map((ending) => counts[ending]));
/** @param {Counts[]} all */
const total = (all) =>
  /** @type {Counts} */ (
    Object.fromEntries(
      [...ENDINGS, .../** @type {const} */ (["retries", "cost_usd"])].map((key) => [key, sum(all.map((it) => it[key]))]),
    )
  );

/** @param {number} value */
const percent = (value) => (Number.isFinite(value) ? `${(value * 100).toFixed(value > 0 && value < 0.1 ? 1 : 0)}%` : "–");
/** @param {number} value */
const dollars = (value) =>
  Number.isFinite(value) && value > 0 ? `$${value.toLocaleString("en", { maximumSignificantDigits: 2 })}` : "–";
/** @param {number} value */
const whole = (value) => value.toLocaleString("en");

/** @param {?number} ms */
function duration(ms) {
  if (ms === null) return "–";
  if (ms < 1000) return `${ms.toFixed(ms < 10 ? 1 : 0)} ms`;
  if (ms < 120e3) return `${(ms / 1e3).toFixed(ms < 10e3 ? 1 : 0)} s`;
  return ms < 7200e3 ? `${Math.round(ms / 60e3)} min` : `${Math.round(ms / 3600e3)} h`;
}

/** @param {number} width @param {Node[]} marks */
const chart = (width, marks) =>
  make("svg", { viewBox: `0 0 ${width} 1`, preserveAspectRatio: "none", "aria-hidden": "true" }, ...marks);

/** Slots from the first with a request, so that a young gateway's charts are not mostly blank. @param {Counts[]} slots */
function busy(slots) {
  const first = slots.findIndex((slot) => requests(slot) > 0);
  return slots.slice(Math.max(0, Math.min(first, slots.length - 12)));
}

/** @param {number[]} values @param {string} colour */
function line(values, colour) {
  const top = Math.max(...values.filter(Number.isFinite)) || 1;
  const points = values.flatMap((value, x) => (Number.isFinite(value) ? [`${x},${1 - (0.9 * value) / top}`] : []));
  return chart(values.length - 1, [make("polyline", { points: points.join(" "), stroke: `var(--${colour})` })]);
}

/** @param {Counts[]} slots */
function bars(slots) {
  const top = Math.max(1, ...slots.map(requests));
  const marks = slots.flatMap((slot, x) => {
    let y = 1;
    return ENDINGS.filter((ending) => slot[ending] > 0).map((ending) => {
      const height = slot[ending] / top;
      y -= height;
      return make("rect", { x, y, width: 0.82, height, fill: `var(--${ending})` });
    });
  });
  return chart(slots.length, marks);
}

/** @param {Status} status */
function figures({ policies, safe_hit_ratio }) {
  const slots = busy((policies[0]?.slots ?? []).map((_, at) => total(policies.map((policy) => policy.slots[at]))));
  /** @param {string} name @param {string} value @param {Node} below */
  const card = (name, value, below) =>
    make("div", { class: "card" }, make("span", { class: "faint" }, name), make("strong", {}, value), below);
  /** @param {string} name @param {(counts: Counts) => number} of @param {(value: number) => string} write @param {Ending} colour */
  const figure = (name, of, write, colour) => card(name, write(of(total(slots))), line(slots.slice(0, -1).map(of), colour));
  const audit = safe_hit_ratio === null ? "no semantic hit audited" : "of audited semantic hits";
  return [
    figure("Requests", requests, whole, "primary"),
    figure("Cache hit ratio", (it) => it.cache / requests(it), percent, "cache"),
    card("Safe hit ratio", percent(safe_hit_ratio ?? NaN), make("span", { class: "faint" }, audit)),
    figure("Retry rate", (it) => it.retries / requests(it), percent, "failed"),
    figure("Fallback rate", (it) => it.fallback / requests(it), percent, "fallback"),
    figure("Degraded ratio", (it) => it.degraded / requests(it), percent, "degraded"),
    figure("Cost per success", (it) => it.cost_usd / (it.primary + it.cache + it.fallback + it.stale), dollars, "callers_own"),
  ];
}

/** @param {Route} route @param {number} position */
function routeRow(route, position) {
  const [action, label] = route.circuit === "closed" ? ["open", "Take out"] : ["reset", "Reset"];
  return make(
    "tr",
    {},
    make("td", { class: "wraps" }, make("span", { class: "faint" }, `${position + 1} `), route.name),
    make("td", {}, tag(...(CIRCUITS[route.circuit] ?? [route.circuit, ""]))),
    number(whole(route.calls)),
    number(percent(route.failed / route.calls)),
    number(duration(route.p95_latency_ms)),
    number(duration(route.p95_first_content_ms)),
    number(route.open_seconds ? duration(route.open_seconds * 1e3) : "–"),
    make("td", { class: "number" }, make("button", { "data-action": action, "data-route": route.name }, label)),
  );
}

/** @param {Policy} policy */
function policyCard({ name, state, routes, slots }) {
  const measures = ["Calls", "Failed", "p95 latency", "p95 first content", "Time open", ""];
  const head = make(
    "tr",
    {},
    ...["Route", "Health"].map((text) => make("th", {}, text)),
    ...measures.map((text) => make("th", { class: "number" }, text)),
  );
  return make(
    "article",
    { class: "card policy", "data-state": state },
    make("div", {}, make("h3", {}, name, tag(...STATES[state])), bars(busy(slots))),
    make("div", { class: "scrolls" }, make("table", {}, make("thead", {}, head), make("tbody", {}, ...routes.map(routeRow)))),
  );
}

/** @param {Trail} trail */
function trailRow({ policy, seconds_ago, times, tenant, served, outcome, duration_ms, attempts }) {
  /** @param {string} verdict */
  const answered = (verdict) => verdict === "ok" || verdict === "truncated";
  const usual = ["primary", "cache", "semantic"].includes(served ?? "");
  const tags = attempts.map(([route, verdict]) => tag(`${route} ${verdict}`, answered(verdict) ? "good" : "bad"));
  return make(
    "tr",
    {},
    make("td", { class: "faint" }, seconds_ago < 1 ? "now" : `${duration(Math.floor(seconds_ago) * 1e3).replace(".0", "")} ago`),
    number(whole(times)),
    make("td", {}, policy),
    make("td", {}, tenant ?? "–"),
    make("td", {}, answered(outcome) ? tag(served ?? outcome, usual ? "good" : "warn") : tag(outcome, "bad")),
    number(duration(duration_ms)),
    make("td", { class: "wraps" }, ...tags),
  );
}

/** @param {State | "lost"} state @param {string} headline @param {string} detail */
function announce(state, headline, detail) {
  if (part("headline").textContent !== headline) part("headline").textContent = headline;
  if (part("detail").textContent !== detail) part("detail").textContent = detail;
  part("banner").dataset.state = state;
  document.body.classList.toggle("lost", state === "lost");
  document.title = `${headline} · llm-gateway`;
}

/** @param {Policy} policy */
function trouble({ name, state, routes }) {
  const out = routes.filter((route) => route.circuit !== "closed").map((route) => route.name);
  const cause = out.length ? `: ${out.join(", ")} ${out.length > 1 ? "are" : "is"} out of service` : "";
  return `“${name}” ${state === "down" ? "gets no answer from its models" : "is off its first choice"}${cause}.`;
}

/** @param {Status} status */
function show(status) {
  const order = Object.keys(STATES);
  const policies = status.policies.toSorted((a, b) => order.indexOf(a.state) - order.indexOf(b.state));
  const troubled = policies.filter(({ state }) => state === "down" || state === "spare");
  const more = troubled.length > 3 ? ` And ${troubled.length - 3} more.` : "";
  const detail = troubled.slice(0, 3).map(trouble).join(" ") + more;
  const worst = policies[0]?.state ?? "idle";
  if (worst === "down") announce(worst, "Requests are failing", detail);
  else if (worst === "spare") announce(worst, "Flying on the spare engine", detail);
  else if (worst === "ok") announce(worst, "All is normal", "Every policy is on its first choice.");
  else announce(worst, "Waiting for requests", "Every policy's first route is in service.");

  part("problem").hidden = !status.reload_error;
  part("problem").textContent = `The changed configuration was refused, and the old one stays: ${status.reload_error}`;
  part("figures").replaceChildren(...figures(status));
  part("trails").replaceChildren(...status.trails.map(trailRow));
  // Replacing a button would lose a click that is under way, or the keyboard's place.
  if (part("policies").querySelector("button:active")) return;
  const buttons = () => [...part("policies").querySelectorAll("button")];
  const focused = buttons().find((button) => button === document.activeElement)?.dataset.route;
  const tables = () => [...part("policies").querySelectorAll(".scrolls")];
  const scrolled = tables().map((table) => table.scrollLeft);
  part("policies").replaceChildren(...policies.map(policyCard));
  tables().forEach((table, at) => (table.scrollLeft = scrolled[at] ?? 0));
  buttons().find((button) => button.dataset.route === focused)?.focus({ preventScroll: true });
}

/** A page opened as `http://admin:KEY@host/` may not fetch a relative address. @param {string} path */
const address = (path) => new URL(path, location.origin + location.pathname);

async function refresh() {
  try {
    const response = await fetch(address("status"), { signal: AbortSignal.timeout(5000) });
    if (!response.ok) throw new Error(`it answered ${response.status}`);
    show(await response.json());
  } catch (error) {
    announce("lost", "The gateway does not answer", `What is shown below is out of date. ${error}`);
  }
}

part("policies").addEventListener("click", async ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  const { action, route } = target.dataset;
  if (action === "open" && !confirm(`Send no requests to ${route} until it is reset?`)) return;
  const sent = fetch(address(`circuits/${action}`), { method: "POST", body: JSON.stringify({ route }) });
  if (!(await sent.catch(() => null))?.ok) alert(`The gateway did not change ${route}.`);
  await refresh();
});

part("legend").append(
  ...ENDINGS.map((ending) =>
    make("span", {}, make("i", { style: `background: var(--${ending})` }), ending.replace("callers_own", "caller's own")),
  ),
);
await refresh();
setInterval(() => document.hidden || refresh(), 1000);
