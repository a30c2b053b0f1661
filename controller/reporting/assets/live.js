// Polls the state and redraws what changed. Text enters the page only through append().

import { drawLearning, drawArrivals, drawFit, drawGuide, drawRounds } from "./charts.js";

const POLL_MS = 1000;
const STALE_S = 120;
const PALETTE = ["#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#332288", "#999933", "#882255", "#555555"];

const byId = (id) => document.getElementById(id);
const drawn = new Map();
let state = null;
let chosen = null;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

// A part that is left alone keeps its tooltip, scroll position and selected text.
function update(id, inputs, draw) {
  const key = JSON.stringify(inputs);
  if (drawn.get(id) === key) return;
  drawn.set(id, key);
  draw(byId(id));
}

const fill = (id, items, make) =>
  update(id, items, (holder) => holder.replaceChildren(...items.map(make)));

function span(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

function showHeader(run) {
  const running = run.outcome === "running";
  fill("badges", [[run.outcome, run.outcome], ...run.badges], ([text, kind]) => element("span", `badge ${kind}`, text));
  const progress = run.stage_done === null ? "" : ` ${run.stage_done}${run.stage_total ? ` of ${run.stage_total}` : ""}`;
  const stages = run.stages.map((name) => {
    const now = running && name === run.stage;
    return [now ? "now" : "", name.replace("_", " ") + (now ? progress : "")];
  });
  fill("stages", stages, ([kind, text]) => element("li", kind, text));
  const stale = running && run.age_s > STALE_S;
  const age = run.age_s === null ? "" : `, the last ${span(run.age_s)} ago`;
  byId("age").className = stale ? "muted stale" : "muted";
  byId("age").textContent = run.catching_up
    ? `Reading the log: ${run.events.toLocaleString("en")} events so far`
    : `${run.events.toLocaleString("en")} events${age}${stale ? ". The run may have been killed." : ""}`;
}

function showTiles(run) {
  const mean = (key) => run.rounds.reduce((sum, round) => sum + round[key], 0) / run.rounds.length;
  const metres = (value) => `${value.toFixed(3)} m`;
  const test = run.tests.at(-1);
  const score = (value) => (run.goal.is_share ? `${(100 * value).toFixed(1)}%` : value.toPrecision(4));
  const left = run.clients.filter((client) => client.presence === "leave").length;
  const joined = run.clients.filter((client) => client.presence === "join").length;
  const present = `${joined} of ${run.clients.length} clients joined${left ? `; ${left} left` : ""}`;
  const planned = run.planned_x_m === null ? "no plan yet" : `planned: ${metres(run.planned_x_m)}`;
  const tiles = [
    ["Antenna", run.x_m === null ? "–" : metres(run.x_m), run.travelled ? `${run.travelled} travelled` : planned],
    [run.goal.title, test ? score(test[1]) : "–", test ? `after ${span(test[0])} of training` : "no test yet"],
    [run.asynchronous ? "Arrivals" : "Rounds", run.steps.toLocaleString("en"), run.stage === "join" && run.listening ? `clients join at ${run.listening}` : present],
  ];
  if (run.rounds.length)
    tiles.push([`Round time, last ${run.rounds.length}${run.emulated ? ", emulated" : ""}`, `${mean("duration_s").toPrecision(3)} s`, `predicted: ${mean("predicted_s").toPrecision(3)} s`]);
  fill("tiles", tiles, tile);
  fill("gains", run.gains, tile);
  byId("gains").hidden = !run.gains.length;
}

function tile([label, value, note, inFull = ""]) {
  const node = element("div", "tile", element("span", "", label), element("b", "", value), element("span", "", note));
  node.title = inFull;
  return node;
}

function modelSnr(run, name) {
  const levels = run.fit?.clients.find((client) => client.name === name)?.snr_db;
  if (!levels || run.x_m === null) return null;
  return levels[Math.round((run.x_m / run.length_m) * (levels.length - 1))] ?? null;
}

function showClients(run, look) {
  const clients = run.clients.map((client) => ({
    ...client, snr_db: client.link === "radio" ? client.snr_db : modelSnr(run, client.name),
    chosen: client.name === chosen,
  }));
  const levels = clients.map((client) => client.snr_db).filter((level) => level !== null);
  const [low, high] = [Math.min(0, ...levels) - 2, Math.max(20, ...levels)];
  fill("clients", clients, (client) => {
    const level = element("span", "level");
    level.style.background = look.colour(client.name);
    level.style.width = `${(100 * ((client.snr_db ?? low) - low)) / (high - low)}%`;
    const unread = client.silent ? "no signal" : client.link === "curve" ? "saved curve" : "–";
    const snr = client.snr_db === null ? unread : `${client.link === "radio" ? "" : "≈ "}${client.snr_db.toFixed(1)} dB`;
    const share = client.q === null ? "" : `q ${client.q.toFixed(3)}`;
    const standing = { join: share, leave: "left" }[client.presence] ?? "absent";
    const values = element("span", "values", element("span", "", snr), element("span", "", standing));
    const button = element("button", client.presence === "leave" ? "client left" : "client", element("b", "", client.name), values, level);
    button.title = client.name;
    button.setAttribute("aria-pressed", client.chosen);
    button.addEventListener("click", () => {
      chosen = client.chosen ? null : client.name;
      show();
      byId("clients").children[clients.indexOf(client)].focus();
    });
    return button;
  });
}

function showPlots(run, look) {
  const common = [chosen, byId("guide").clientWidth, run.clients.map((client) => client.name)];
  const plot = (id, inputs, draw) => update(id, [common, inputs], (holder) => draw(holder, run, look));
  plot("guide", [run.fit, run.x_m, run.planned_x_m], drawGuide);
  plot("fit", [run.fit, run.stops, run.x_m, run.planned_x_m], drawFit);
  plot("timeline", [run.rounds, run.arrivals], run.arrivals.length ? drawArrivals : drawRounds);
  plot("accuracy", [run.tests, run.goal], drawLearning);
  byId("learning-title").textContent = `Test ${run.goal.metric}`;
  const sources = [run.fit?.model && `the ${run.fit.model} fit`, run.clients.some((c) => c.link === "geometry") && "typed geometry"].filter(Boolean);
  byId("fit-note").textContent = `Dots are readings${sources.length ? `, and curves are from ${sources.join(" and ")}` : ""}${run.decisions.length ? ", shifted by the changes found in training" : ""}. The black line is the antenna${run.planned_x_m === null ? "" : "; the dashed one is the plan"}.`;
  byId("read-at").textContent = run.read_at_m === null ? "" : `, at ${run.read_at_m.toFixed(3)} m`;
  byId("timeline-title").textContent = run.asynchronous ? "Arrivals" : "Rounds and their stragglers";
  byId("timeline-note").textContent = run.asynchronous
    ? `The last ${run.arrivals.length} updates. A sparse row is a client that seldom arrives.`
    : "A dot is a client's update, and the named one ended the round. The black tick is the prediction.";
}

function showNotices(run) {
  byId("notices").hidden = !run.warnings.length;
  fill("warnings", run.warnings.toReversed(), ([message, times]) =>
    element("li", "", times > 1 ? `${message} (${times} times)` : message));
  byId("adaptation").hidden = !run.decisions.length;
  fill("decisions", run.decisions.toReversed(), (decision) =>
    element("li", "", `Step ${decision.step}, ${decision.trigger}: `, element("b", "", decision.action), `; ${decision.reason}`));
}

function showProblem(text) {
  byId("problem").hidden = !text;
  byId("problem").textContent = text ?? "";
}

function show() {
  const { folder, run, problem } = state;
  document.title = `${folder} · pinchlab`;
  update("folder", folder, (holder) => holder.replaceChildren(folder));
  showProblem(problem ?? run?.error);
  // What was last read stays on show under a problem.
  if (problem && !run) return;
  byId("waiting").hidden = Boolean(run);
  for (const id of ["run", "badges", "stages", "age"]) byId(id).hidden = !run;
  if (!run) return;
  const order = new Map(run.clients.map((client, index) => [client.name, index]));
  if (!order.has(chosen)) chosen = null;
  const look = {
    chosen,
    colour: (name) => PALETTE[(order.get(name) ?? 0) % PALETTE.length],
    emphasis: (name) => (chosen === null ? "" : name === chosen ? "chosen" : "dim"),
  };
  showHeader(run);
  showTiles(run);
  showNotices(run);
  showPlots(run, look);
  showClients(run, look);
}

async function poll() {
  const answer = await fetch("state").then((response) => response.json()).catch(() => null);
  setTimeout(poll, answer?.run?.catching_up ? 0 : POLL_MS);
  if (!answer) return showProblem("pinchlab watch does not answer, so this page is out of date. That does not touch the run.");
  state = answer;
  show();
}

addEventListener("resize", () => state && show());
poll();
