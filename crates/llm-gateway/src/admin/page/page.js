// @ts-check
// Shows `GET /status` and `GET /budgets`. The gateway decides what is wrong; this page only says it.
/**
 * @typedef {keyof typeof ENDINGS} Ending
 * @typedef {keyof typeof STATES} State
 * @typedef {"good" | "warn" | "bad" | ""} Tone
 * @typedef {{cost_usd: number, unknown_cost_calls: number}} Cost
 * @typedef {Cost & {endings: Partial<Record<Ending, number>>, retries: number}} Counts
 * @typedef {{name: string, circuit: string, is_silent: boolean, cause: ?string, cause_status: ?number,
 *   next_probe_seconds: ?number, open_seconds: number, calls: number, failed: number,
 *   p95_latency_ms: ?number, p95_first_content_ms: ?number}} Route
 * @typedef {{name: string, state: State, waiting: number, caches: boolean, routes: Route[], slots: Counts[]}} Policy
 * @typedef {Cost & {name: ?string, requests: number, is_over_budget: boolean}} Client
 * @typedef {{client: ?string, policy: ?string, unit: "usd" | "tokens", per: string, limit: number, spent: number,
 *   resets_in_seconds: number}} Budget
 * @typedef {{policy: string, seconds_ago: number, times: number, tenant: ?string, ending: Ending, served: ?string,
 *   outcome: string, duration_ms: number, attempts: [string, string][]}} Trail
 * @typedef {{state: State, kind: string, subject: string, headline: string, text: string}} Problem
 * @typedef {{state: State, problems: Problem[], policies: Policy[], clients: Client[], trails: Trail[], total: Cost,
 *   refusals: {wrong_key: number, wrong_model: number, other: number}, safe_hit_ratio: ?number}} Status
 */

const SLOT_SECONDS = 5;
const SLOTS_IN_A_MINUTE = 12;
const PROBLEMS_SHOWN = 5;

/** Each one's name in the legend, and its tone. */
const ENDINGS = /** @type {const} */ ({
  primary: ["first choice", "good"],
  cache: ["cache", "good"],
  fallback: ["fallback", "warn"],
  stale: ["stale", "bad"],
  degraded: ["stock answer", "bad"],
  failed: ["failed", "bad"],
  limited: ["over a limit", "warn"],
  callers_own: ["caller's error", ""],
});
/** The worst comes first. */
const STATES = /** @type {const} */ ({ failing: "bad", impaired: "warn", normal: "good", idle: "" });
/** @type {Record<string, [string, Tone]>} */
const CIRCUITS = {
  closed: ["in service", "good"],
  paused: ["paused", "warn"],
  half_open: ["being probed", "warn"],
  open: ["down", "bad"],
  forced_open: ["taken out", "bad"],
};

/** @param {string} text @param {Tone} tone */
const tag = (text, tone) => make("span", { class: `tag ${tone}` }, text);
/** @param {string} text */
const faint = (text) => make("span", { class: "faint" }, text);
/** A narrow screen has no table head, and shows `label` before the cell. @param {string} label @param {string} text */
const figureCell = (label, text) => make("td", { class: "number", "data-label": label }, text);
/** @param {string[]} texts @param {string[]} figures */
const head = (texts, figures) =>
  make("thead", {}, make("tr", {}, ...texts.map((it) => make("th", {}, it)), ...figures.map((it) => make("th", { class: "number" }, it))));
/** @param {string} label @param {string} action @param {object} body @param {string} subject */
const button = (label, action, body, subject) =>
  make("button", { "data-action": action, "data-body": JSON.stringify(body), "data-subject": subject, "aria-label": `${label}: ${subject}` }, label);

/** @param {Counts[]} slots @param {Ending[]} [endings] */
const ended = (slots, endings = /** @type {Ending[]} */ (Object.keys(ENDINGS))) =>
  sum(slots.flatMap((slot) => endings.map((ending) => slot.endings[ending] ?? 0)));

/** Where the charts begin, so that a young gateway's are not mostly blank. @param {Counts[][]} moments */
const firstBusy = (moments) =>
  Math.max(0, Math.min(moments.findIndex((slots) => ended(slots) > 0), moments.length - SLOTS_IN_A_MINUTE - 1));

/** @param {Status} status */
function figures({ policies, refusals, total, safe_hit_ratio }) {
  const active = policies.filter((policy) => policy.slots.length > 0);
  const everyMoment = (active[0]?.slots ?? []).map((_, at) => active.map((policy) => policy.slots[at]));
  const all = everyMoment.flat();
  // The last slot is still filling.
  const moments = everyMoment.slice(firstBusy(everyMoment), -1);
  const lastMinute = moments.slice(-SLOTS_IN_A_MINUTE);
  const busy = lastMinute.slice(Math.max(0, lastMinute.findIndex((slots) => ended(slots) > 0)));
  const rate = ended(busy.flat()) / (busy.length * SLOT_SECONDS || 1);

  /** @param {string} name @param {string} value @param {Node} below */
  const card = (name, value, below) => make("div", { class: "card", "data-key": name }, faint(name), make("strong", {}, value), below);
  /** @param {string} name @param {(slots: Counts[]) => number} count @param {Ending} colour */
  const share = (name, count, colour) =>
    card(name, percent(count(all) / ended(all)), line(moments.map((slots) => count(slots) / ended(slots)), colour));
  const spent = { cost_usd: sum(all.map((it) => it.cost_usd)), unknown_cost_calls: sum(all.map((it) => it.unknown_cost_calls)) };
  const successes = ended(all, ["primary", "cache", "fallback", "stale"]);
  const waiting = sum(policies.map((policy) => policy.waiting));
  const refused = `${whole(refusals.wrong_key)}\u00a0wrong key, ${whole(refusals.wrong_model)}\u00a0unknown model, ${whole(refusals.other)}\u00a0other`;
  return [
    card("Requests a second", rate.toLocaleString("en", { maximumSignificantDigits: 2 }), line(moments.map((it) => ended(it)), "primary")),
    card("Requests", whole(ended(all)), faint(`and ${whole(waiting)} waiting now`)),
    share("Not answered by a route", (it) => ended(it, ["failed", "stale", "degraded"]), "failed"),
    share("Fallback rate", (it) => ended(it, ["fallback"]), "fallback"),
    share("Degraded ratio", (it) => ended(it, ["degraded"]), "degraded"),
    share("Retry rate", (it) => sum(it.map((slot) => slot.retries)), "failed"),
    share("Cache hit ratio", (it) => ended(it, ["cache"]), "cache"),
    card("Turned away", whole(sum(Object.values(refusals))), faint(refused)),
    card("Cost per success", cost(spent, successes), faint(`${cost(spent)} in five minutes`)),
    card("Total cost", cost(total), faint("since this gateway started")),
    ...(safe_hit_ratio === null ? [] : [card("Safe hit ratio", percent(safe_hit_ratio), faint("of audited semantic hits"))]),
  ];
}

/** Why a route is not well, and when it is tried again. @param {Route} route */
function diagnosis({ circuit, cause, cause_status, next_probe_seconds }) {
  const failure = cause === null ? "" : `${cause}${cause_status === null ? "" : ` (HTTP ${cause_status})`}`;
  if (circuit === "closed") return [faint(failure && `last failure: ${failure}`)];
  const probe = next_probe_seconds === null ? "" : next_probe_seconds > 0 ? `next probe in ${span(next_probe_seconds)}` : "the next call is a probe";
  return [make("span", { class: "cause" }, failure), faint(probe)];
}

/** @param {Route} route */
function routeRow(route) {
  const { name, circuit } = route;
  const [state, tone] = route.is_silent && circuit !== "forced_open" ? ["not replying", /** @type {Tone} */ ("bad")] : CIRCUITS[circuit];
  const [label, action] = circuit === "closed" ? ["Take out", "circuits/open"] : ["Reset", "circuits/reset"];
  return make(
    "tr",
    { "data-key": name },
    make("td", { class: "name" }, name),
    make("td", { class: "state" }, tag(state, tone), ...diagnosis(route)),
    figureCell("Calls", whole(route.calls)),
    figureCell("Failed", percent(route.failed / route.calls)),
    figureCell("p95 latency", duration(route.p95_latency_ms)),
    figureCell("p95 first content", duration(route.p95_first_content_ms)),
    figureCell("Time out of service", route.open_seconds ? span(route.open_seconds) : NONE),
    make("td", { class: "action" }, button(label, action, { route: name }, name)),
  );
}

/** @param {Policy} policy */
function policyCard({ name, state, waiting, caches, routes, slots }) {
  const columns = slots.slice(firstBusy(slots.map((slot) => [slot]))).map((slot) => slot.endings);
  const summary = make(
    "div",
    { class: "summary" },
    make("h3", {}, `${name} `, tag(state, STATES[state])),
    columns.length > 0 ? bars(columns) : "",
    faint(columns.length > 0 || waiting > 0 ? `${whole(waiting)} waiting ` : ""),
    caches ? button("Drop cached answers", "invalidate", { policy: name }, `the policy ${name}`) : "",
  );
  const table = make(
    "table",
    {},
    head(["Route", "State"], ["Calls", "Failed", "p95 latency", "p95 first content", "Time out of service", ""]),
    make("tbody", {}, ...routes.map(routeRow)),
  );
  return make("article", { class: "card policy", "data-key": name, "data-state": state }, summary, table);
}

/** @param {Budget} budget */
function budgetLine(budget) {
  const { client, policy, unit, per, limit, spent } = budget;
  const amount = unit === "usd" ? dollars : whole;
  const text = `${amount(spent)} of ${amount(limit)}${unit === "usd" ? "" : " tokens"} ${per === "day" ? "today" : `this ${per}`}`;
  return make(
    "div",
    { class: "budget", "data-key": `${unit} ${per} ${limit}` },
    make("meter", { value: spent, max: limit, low: limit * 0.8, high: limit * 0.99, optimum: 0, "aria-hidden": "true" }),
    make("span", {}, text),
    faint(`resets in ${span(budget.resets_in_seconds)}`),
    button("Correct", "budgets", { client, policy, unit, per, spent }, `${client ?? policy}, in ${unit} this ${per}`),
  );
}

/** @param {Status} status @param {Budget[]} budgets */
function spendRows({ clients, policies }, budgets) {
  const anyCaches = policies.some((policy) => policy.caches);
  const byClient = Map.groupBy(budgets, (budget) => budget.client);
  const rows = clients.map((client) => {
    const { name } = client;
    return make(
      "tr",
      { "data-key": `client ${name}` },
      make("td", { class: "name" }, `${name ?? "All callers"} `, client.is_over_budget ? tag("over budget", "warn") : ""),
      make("td", { class: "state" }, ...(name === null ? [] : (byClient.get(name) ?? [])).map(budgetLine)),
      figureCell("Requests", whole(client.requests)),
      figureCell("Cost", cost(client)),
      make("td", { class: "action" }, anyCaches && name ? button("Drop cached answers", "invalidate", { client: name }, `the client ${name}`) : ""),
    );
  });
  const shared = [...Map.groupBy(byClient.get(null) ?? [], (budget) => budget.policy)].map(([policy, own]) =>
    make(
      "tr",
      { "data-key": `policy ${policy}` },
      make("td", { class: "name" }, faint("all clients on "), policy ?? ""),
      make("td", { class: "state", colspan: 4 }, ...own.map(budgetLine)),
    ),
  );
  return [...rows, ...shared];
}

/** @param {Trail} trail */
function trailRow({ policy, seconds_ago, times, tenant, ending, served, outcome, duration_ms, attempts }) {
  /** @param {string} verdict @returns {Tone} */
  const tone = (verdict) => (verdict === "ok" || verdict === "truncated" ? "good" : verdict === "cancelled" ? "" : "bad");
  const result = tone(outcome) === "good" ? (served ?? outcome) : outcome;
  return make(
    "tr",
    { "data-key": JSON.stringify([policy, tenant, served, outcome, attempts]) },
    make("td", { class: "name" }, policy, tenant === null ? "" : faint(` for ${tenant}`)),
    make("td", {}, tag(result, ENDINGS[ending][1])),
    make("td", { class: "state" }, ...attempts.map(([route, verdict]) => tag(`${route} ${verdict}`, tone(verdict)))),
    figureCell("Times", whole(times)),
    figureCell("Took", duration(duration_ms)),
    figureCell("Latest", seconds_ago < 1 ? "now" : `${span(Math.floor(seconds_ago))} ago`),
  );
}

/** @param {State | "lost"} state @param {string} headline @param {[key: string, text: string][]} details */
function announce(state, headline, details) {
  update(byId("headline"), [new Text(headline)]);
  update(byId("details"), details.map(([key, text]) => make("li", { "data-key": key }, text)));
  document.body.dataset.state = state;
  document.title = `${headline} · llm-gateway`;
}

/** @param {Status} status */
function showBanner({ state, problems, refusals }) {
  /** @type {[string, string][]} */
  const details = problems.slice(0, PROBLEMS_SHOWN).map((it) => [`${it.kind} ${it.subject}`, it.text]);
  if (problems.length > PROBLEMS_SHOWN) details.push(["more", `And ${problems.length - PROBLEMS_SHOWN} more.`]);
  const refused = sum(Object.values(refusals));
  if (refused > 0) {
    const { wrong_key, wrong_model } = refusals;
    const text = `Turned away in five minutes: ${whole(refused)}, of which ${whole(wrong_key)} had a wrong key and ${whole(wrong_model)} an unknown model.`;
    details.push(["refused", text]);
  }
  const quiet = state === "normal" ? "All is normal" : refused > 0 ? "Every request is turned away" : "Waiting for requests";
  announce(state, problems[0]?.headline ?? quiet, details);
}

/** @param {Status} status */
function show(status) {
  const order = Object.keys(STATES);
  const policies = status.policies.toSorted((a, b) => order.indexOf(a.state) - order.indexOf(b.state));
  showBanner(status);
  update(byId("figures"), figures(status));
  update(byId("policies"), policies.map(policyCard));
  update(byId("spend"), spendRows(status, budgets));
  update(byId("trails"), status.trails.map(trailRow));
  byId("drop-all").hidden = !policies.some((policy) => policy.caches);
}

/** @param {string} path @param {object} [body] */
async function call(path, body) {
  // A page opened as `http://admin:KEY@host/` may not fetch a relative address.
  const url = new URL(path, location.origin + location.pathname);
  const request = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const response = await fetch(url, { ...request, signal: AbortSignal.timeout(10_000) });
  const json = await response.json();
  if (!response.ok) throw new Error(json.error?.message ?? `it answered ${response.status}`);
  return json;
}

/** @type {Budget[]} */
let budgets = [];

/** Budgets may live in Redis, so they are read less often, and their failure leaves the rest of the page alone. */
async function refreshBudgets() {
  try {
    budgets = (await call("budgets")).budgets;
    update(byId("budget-error"), []);
  } catch (error) {
    update(byId("budget-error"), [new Text(`Budgets may be out of date. ${error}`)]);
  }
}

async function refresh() {
  try {
    show(await call("status"));
  } catch (error) {
    announce("lost", "The gateway does not answer", [["lost", `What is shown below is out of date. ${error}`]]);
  }
}

/**
 * Asks the operator what an action needs. Returns the request's body, or null if they decline.
 * @param {string} action @param {{spent?: number}} body @param {string} subject
 */
function confirmed(action, body, subject) {
  if (action === "budgets") {
    const spent = prompt(`Set the spend of ${subject} to:`, String(body.spent));
    return spent?.trim() ? { ...body, spent: Number(spent) } : null;
  }
  if (action === "circuits/open" && !confirm(`Send no requests to ${subject} until it is reset?`)) return null;
  if (action === "invalidate" && !confirm(`Drop the cached answers of ${subject}?`)) return null;
  return body;
}

document.addEventListener("click", async ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  const { action = "", subject = "" } = target.dataset;
  const name = `${target.textContent}: ${subject}`;
  const body = confirmed(action, JSON.parse(target.dataset.body ?? "{}"), subject);
  if (body === null) return;
  const outcome = await call(action, body).then(() => "Done.", (error) => `Not done. ${error}`);
  byId("notice").replaceChildren(make("p", {}, `${name}. ${outcome}`));
  await refreshBudgets();
  await refresh();
});

/** @param {() => Promise<void>} task @param {number} seconds */
async function repeat(task, seconds) {
  for (;;) {
    await task();
    // A hidden tab still shows the headline as its title.
    await new Promise((resolve) => setTimeout(resolve, (document.hidden ? 10 : seconds) * 1e3));
  }
}

byId("legend").append(
  ...Object.entries(ENDINGS).map(([ending, [name]]) => make("span", {}, make("i", { style: `background: var(--${ending})` }), name)),
);
repeat(refreshBudgets, 5);
repeat(refresh, 1);
