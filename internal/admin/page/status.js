// Draws status.json. Every string goes in as a text node, so nothing from a user or a peer can become markup.

const REFRESH_MS = 2000;
const MAX_QUEUES = 200;

/** @type {(node: Element, attributes: Record<string, string | number>, children: (Node | string)[]) => Element} */
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  node.append(...children);
  return node;
}

/** @typedef {(tag: string, attributes: Record<string, string | number>, ...children: (Node | string)[]) => Element} Maker */
/** @type {Maker} */
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
/** @type {Maker} */
const svg = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @type {(text: string) => Element} */
const quiet = (text) => html("p", { class: "quiet", title: text }, text);
/** @type {(good: boolean, text: string) => Element} */
const state = (good, text) => html("div", { class: good ? "good" : "bad" }, `${good ? "●" : "▲"} ${text}`);
/** @type {(n: number) => string} */
const number = (n) => Math.round(n).toLocaleString("en");

/** @type {(seconds: number) => string} */
function age(seconds) {
  if (seconds < 1) return "–";
  if (seconds < 120) return `${number(seconds)} s`;
  return seconds < 7200 ? `${number(seconds / 60)} min` : `${number(seconds / 3600)} h`;
}

/** @type {(headings: string[], rows: (Node | string | (Node | string)[])[][]) => Element} */
function table(headings, rows) {
  return html("table", {},
    html("thead", {}, html("tr", {}, ...headings.map((heading) => html("th", {}, heading)))),
    html("tbody", {}, ...rows.map((row) => html("tr", {}, ...row.map((cell) => html("td", {}, ...[cell].flat()))))));
}

/** @type {(values: number[] | undefined, unit: string) => Element[]} */
function graph(values = [], unit) {
  const peak = Math.max(0, ...values);
  const points = values.map((value, i) => `${(100 * i) / Math.max(values.length - 1, 1)},${21 - (20 * value) / (peak || 1)}`).join(" ");
  return [
    svg("svg", { class: "graph", viewBox: "0 0 100 22", preserveAspectRatio: "none", "aria-hidden": "true" },
      svg("polygon", { points: `0,21 ${points} 100,21` }), svg("polyline", { points })),
    quiet(`peak ${number(peak)}${unit}`),
  ];
}

/** @typedef {Record<string, any>} Data an object of status.json or history.json */

/** @type {(queue: Data, history: Data) => Element} */
function queueCard(queue, history) {
  /** @type {Data[]} */
  const routes = queue.routes;
  const total = routes.reduce((sum, route) => sum + route.use_count, 0) || 1;
  const fan = routes.map((route, i) => svg("path", {
    class: route.available ? "good" : "bad", "stroke-width": 1.5 + (14 * route.use_count) / total,
    d: `M0,${routes.length / 2} C5,${routes.length / 2} 5,${i + 0.5} 10,${i + 0.5}`,
  }));
  const rows = routes.map((route) => [
    [html("div", {}, html("b", {}, route.xmitq)), quiet(`${route.remote_queue} on ${route.remote_qmgr || "its broker"}`)],
    [state(route.available, route.available ? "available" : "not available"), quiet(route.reason || route.far_end?.problem || "")],
    [html("div", {}, `${number((100 * route.use_count) / total)}%`), quiet(number(route.use_count))],
    number(route.depth), age(route.oldest_seconds),
    graph(history[route.xmitq]?.rate, "/s"), graph(history[route.xmitq]?.depth, ""),
  ]);
  return html("section", { class: "card queue" },
    html("header", {}, html("h3", {}, queue.name), quiet(queue.description), queue.active ? "" : state(false, `inactive: ${queue.reason}`)),
    html("div", {}, svg("svg", { class: "fan", viewBox: `0 0 10 ${routes.length}`, preserveAspectRatio: "none", "aria-hidden": "true" }, ...fan)),
    table(["Route", "State", "Share", "Depth", "Age", "Delivered, 5 min", "Depth, 5 min"], rows));
}

/** @type {(title: string, headings: string[], items: Data[], row: (item: Data) => (Node | string | (Node | string)[])[]) => Element[]} */
function section(title, headings, items, row) {
  return items.length ? [html("h2", {}, title), html("section", { class: "card" }, table(headings, items.map(row)))] : [];
}

/** @type {(status: Data, history: Data) => Element[]} */
function draw(status, history) {
  const queues = [...status.queues, ...status.remote_queues];
  const alerts = [
    status.config.error && `The routing file was refused, and the last good one stays in use.\n${status.config.error}`,
    status.store.problem && `Puts are refused: ${status.store.problem}`,
    status.home?.problem,
    status.quiescing && "The gateway is quiescing.",
    queues.length > MAX_QUEUES && `Only the first ${MAX_QUEUES} of ${queues.length} queues are drawn. zmqdr disp shows all.`,
  ];
  return [
    html("h1", {}, status.qmgr),
    quiet(`zmqdr ${status.version} · routing file ${status.config.digest} · ${number(status.store.free_bytes / 2 ** 20)} MiB free`),
    ...alerts.filter(Boolean).map((text) => html("p", { class: "alert" }, text)),
    html("h2", {}, "Queues"), ...queues.slice(0, MAX_QUEUES).map((queue) => queueCard(queue, history)),
    ...section("Channels", ["Name", "State", "Target", "Delivery", "Depth", "In doubt", "Delivered"], status.xmitqs, (x) => [
      x.name, [state(x.channel_state === "running", x.orphaned ? "orphaned" : x.channel_state), quiet(x.problem)],
      `${x.qmgr} ${x.address}`, x.delivery, number(x.depth), number(x.in_doubt), number(x.messages),
    ]),
    ...section("Local queues", ["Name", "Depth", "Age"], status.local_queues, (q) => [q.name, number(q.depth), age(q.oldest_seconds)]),
    ...section("Applications", ["Name", "Address", "User", "Handles"], status.applications, (a) => [
      a.name, a.address, a.user, [...new Set(a.handles.map((/** @type {Data} */ h) => (h.xmitq ? `${h.queue} → ${h.xmitq}` : h.queue)))].join(", "),
    ]),
  ];
}

/** @type {(path: string) => Promise<Data>} */
const load = async (path) => (await fetch(path, { signal: AbortSignal.timeout(5 * REFRESH_MS) })).json();

async function refresh() {
  const answers = await Promise.all([load("status.json"), load("history.json")]).catch(() => null);
  document.getElementById("lost")?.toggleAttribute("hidden", answers !== null);
  if (answers) {
    document.title = `${answers[0].qmgr} · zmqdr`;
    document.querySelector("main")?.replaceChildren(...draw(...answers));
  }
  setTimeout(refresh, REFRESH_MS);
}

await refresh();
