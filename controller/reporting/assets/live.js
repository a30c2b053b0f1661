// Polls the state, and redraws what changed.

import { drawArrivals, drawFit, drawGuide, drawLearning, drawRounds } from "./charts.js";
import { showClients } from "./clients.js";
import { ago, arrange, byId, element, fill, kept, say, update, whole } from "./dom.js";
import { drawBuffer, drawQueue, drawRadio, drawTrack } from "./traffic.js";

const POLL_MS = 1000;
const LATE_MS = 5000;
const GIVE_UP_MS = 60000;
const PALETTE = ["#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#332288", "#999933", "#882255", "#555555"];
const STATUS_WORDS = { unknown: "not known" };
const SWEEP_WORDS = {
  running: "The sweep is going on.",
  completed: "The sweep is complete. Dots are the mean readings, and curves are the fit.",
  unfinished: "The sweep stopped before its fit was saved. To go on, give pinchlab sweep --resume with the same --rig and --out.",
  unknown: "There is no fit beside these readings, and no lock to tell whether a sweep is going on.",
};

let state = null;
let heardAt = null;
let unanswered = false;
let chosen = null;

const badge = ([text, kind]) => element("span", `badge ${kind}`, text);

// What was running when the server last answered may not be by now.
const statusNow = (status) => (unanswered && status === "running" ? "unknown" : status);
const statusBadge = (status) => [STATUS_WORDS[statusNow(status)] ?? status, statusNow(status)];

function showHeader(run) {
  fill(byId("badges"), [statusBadge(run.status), ...run.badges], badge);
  const progress = run.stage_done === null ? "" : ` ${whole(run.stage_done)}${run.stage_total ? ` of ${whole(run.stage_total)}` : ""}`;
  const stages = run.stages.map((name) => {
    const last = run.status !== "completed" && name === run.stage;
    const now = last && statusNow(run.status) === "running";
    return [now ? "now" : last ? "last" : "", name.replace("_", " ") + (last ? progress : "")];
  });
  fill(byId("stages"), stages, ([kind, text]) => element("li", kind, text));
  const age = run.age_s === null || unanswered ? "" : `, the last ${ago(run.age_s)}`;
  say(byId("age"), run.catching_up ? `Reading the log: ${whole(run.events)} events so far` : `${whole(run.events)} events${age}`);
}

function showBanner(run) {
  const stale = unanswered && run?.status === "running";
  const [kind, text, nextStep] = (!stale && run?.banner) || [];
  byId("banner").hidden = !text;
  byId("banner").className = kind ?? "";
  say(byId("banner-text"), text ?? "");
  say(byId("next-step"), nextStep ?? "");
  byId("next-step").hidden = !nextStep;
}

function tile([label, value, note, inFull = ""]) {
  const node = element("div", "tile", element("span", "", label), element("b", "", value), element("span", "", note));
  node.title = inFull;
  return node;
}

function showNotices(run) {
  const warnings = [...run.alerts.map((text) => ["alert", text]), ...run.cautions.toReversed().map((text) => ["", text])];
  byId("notices").hidden = !warnings.length;
  fill(byId("warnings"), warnings, ([kind, text]) => element("li", kind, text));
  byId("adaptation").hidden = !run.marks.length;
  fill(byId("decisions"), run.marks.toReversed(), (mark) => {
    const when = mark.step ? `after ${run.asynchronous ? "arrival" : "round"} ${whole(mark.step)}` : "at the start";
    const item = element("li", "", element("b", "", mark.title), `, ${when}. ${mark.text}`);
    item.value = mark.number;
    return item;
  });
}

// A plot's section is hidden unless the run has what it shows.
function plot(id, shown, run, look, inputs, draw) {
  const holder = byId(id);
  holder.closest("section").hidden = !shown;
  const common = [look.chosen, run.clients.map((client) => [client.name, client.rare])];
  return () => shown && update(holder, [common, holder.clientWidth, inputs], () => draw(holder, run, look));
}

function showPlots(run, look) {
  const place = [run.fit, run.x_m, run.planned_x_m];
  const plots = [
    ["accuracy", run.tests.length, [run.tests, run.rare_tests, run.goal, run.marks], drawLearning],
    ["timeline", run.rounds.length + run.arrivals.length, [run.rounds, run.arrivals, run.marks], run.arrivals.length ? drawArrivals : drawRounds],
    ["buffer", run.buffer.length, run.buffer, drawBuffer],
    ["queue", run.shared && run.uploads.length, run.uploads, drawQueue],
    ["track", run.legs.length, [run.legs, run.uploads, run.fit], drawTrack],
    ["radio", run.bursts.length, run.bursts, drawRadio],
    ["guide", true, place, drawGuide],
    ["fit", true, [place, run.stops, run.unswept], drawFit],
  ];
  // All are laid out before any is drawn, since a plot takes its width from the layout.
  for (const draw of plots.map(([id, shown, ...rest]) => plot(id, shown, run, look, ...rest))) draw();
}

function showCaptions(run) {
  const rare = run.clients.some((client) => client.rare);
  const flags = run.marks.length ? " A number marks a decision or a resume, as listed above." : "";
  say(byId("learning-title"), `Test ${run.goal.metric}`);
  say(byId("learning-note"), (run.rare_tests.length ? "Blue is all labels, and orange the rare ones." : "") + flags);
  const sources = [run.fit?.model && `the ${run.fit.model} fit`, run.clients.some((c) => c.link === "geometry") && "typed geometry"].filter(Boolean);
  const lines = `${run.x_m === null ? "" : " The black line is the antenna."}${run.planned_x_m === null ? "" : " The dashed line is the plan."}`;
  const fades = run.mapped ? " The plan uses the map, whose fades are too fine to draw here." : "";
  const unswept = "This run had nothing to choose, so it read the radios at its own position alone. Any curve is from typed geometry.";
  say(byId("fit-note"), run.unswept ? unswept : `Dots are mean readings${sources.length ? `, and curves are from ${sources.join(" and ")}` : ""}${run.decisions.length ? ", shifted by any lasting change found in training" : ""}.${fades}${lines}`);
  for (const note of document.querySelectorAll(".if-refuted")) note.hidden = !run.position_refuted;
  say(byId("timeline-title"), run.asynchronous ? "Arrivals" : "Rounds and their stragglers");
  say(byId("timeline-note"), run.asynchronous
    ? `The last ${run.arrivals.length} updates. A sparse row is a client that seldom arrives.`
    : "A dot is a client's update, and the red one ended the round. The black tick is the prediction.");
  for (const note of document.querySelectorAll(".if-rare")) note.hidden = !(rare && run.asynchronous);
  for (const note of document.querySelectorAll(".if-emulated")) note.hidden = !run.emulated;
}

function lookOf({ clients }) {
  const order = new Map(clients.map((client, index) => [client.name, index]));
  if (!order.has(chosen)) chosen = null;
  return {
    chosen,
    colour: (name) => PALETTE[(order.get(name) ?? 0) % PALETTE.length],
    emphasis: (name) => (chosen === null ? "" : name === chosen ? "chosen" : "dim"),
    isRare: (name) => clients[order.get(name)]?.rare,
  };
}

function choose(name) {
  chosen = name;
  show();
}

function showRun(run) {
  const look = lookOf(run);
  showHeader(run);
  say(byId("subject"), `The task: ${run.subject.brief}. ${run.subject.rare}`);
  for (const id of ["tiles", "gains", "traffic"]) fill(byId(id), run[id], tile);
  byId("clear").hidden = chosen === null;
  say(byId("clear"), chosen === null ? "" : `Singled out: ${chosen}. Show all`);
  showNotices(run);
  showPlots(run, look);
  showCaptions(run);
  showClients(run, look, choose);
}

function showSweep(sweep) {
  const look = lookOf(sweep);
  fill(byId("badges"), [statusBadge(sweep.status), ["sweep"], [`${sweep.clients.length} clients`]], badge);
  const places = sweep.positions > sweep.stops.length
    ? `${whole(sweep.positions)} positions, averaged into ${whole(sweep.stops.length)} dots for each client`
    : `${whole(sweep.positions)} stops`;
  say(byId("sweep-note"), `${places}. ${statusNow(sweep.status) === sweep.status ? SWEEP_WORDS[sweep.status] : ""}`);
  plot("sweep-plot", true, { ...sweep, x_m: null, planned_x_m: null }, look, sweep, drawFit)();
  fill(byId("sweep-key"), sweep.clients, ({ name, verdict }) => {
    const swatch = element("span", "swatch");
    swatch.style.background = look.colour(name);
    const doubt = verdict && verdict !== "ok" ? `: ${verdict.replace("_", " ")}` : "";
    return element("span", doubt ? "badge unknown" : "badge", swatch, name + doubt);
  });
  say(byId("sweep-bandwidth"), sweep.noise_bandwidth_hz ? `SNRs are over the noise in ${whole(sweep.noise_bandwidth_hz)} Hz.` : "");
}

function showRuns({ runs, cut_short }) {
  const holder = byId("run-list");
  arrange(holder, runs.map(({ path, link, kind, status }) => {
    const row = kept(holder, link, () =>
      element("li", "", Object.assign(element("a", "", path), { href: link }), element("span", "badges")));
    fill(row.lastChild, [statusBadge(status), [kind]], badge);
    return row;
  }));
  byId("cut-short").hidden = !cut_short;
}

function showProblem() {
  const since = heardAt ? `since ${heardAt.toLocaleTimeString()}` : "yet";
  const text = unanswered
    ? `pinchlab watch has not answered ${since}, so this page is out of date. That does not touch the run.`
    : (state.problem ?? "");
  byId("problem").hidden = !text;
  say(byId("problem"), text);
  document.body.classList.toggle("stale", unanswered);
}

function show() {
  showProblem();
  if (!state) return;
  const { folder, run, sweep, runs, problem } = state;
  const status = (run ?? sweep)?.status;
  document.title = `${status ? `${statusBadge(status)[0]} · ` : ""}${folder} · pinchlab`;
  say(byId("folder"), folder);
  const parts = { run, stages: run, age: run, badges: run ?? sweep, sweep, runs, waiting: !(run || sweep || runs || problem) };
  for (const [id, shown] of Object.entries(parts)) byId(id).hidden = !shown;
  showBanner(run);
  if (run) showRun(run);
  if (sweep) showSweep(sweep);
  if (runs) showRuns(state);
}

function take(answer) {
  unanswered = !answer;
  if (answer) {
    // What was last read stays on show under a problem, but no longer as news.
    const last = answer.problem && !answer.run && state?.run;
    const status = last?.status === "running" ? "unknown" : last?.status;
    state = last ? { ...answer, run: { ...last, status, banner: null, age_s: null } } : answer;
    heardAt = new Date();
  }
  show();
}

async function poll() {
  const late = setTimeout(take, LATE_MS, null);
  const answer = await fetch(`state${location.search}`, { signal: AbortSignal.timeout(GIVE_UP_MS) })
    .then((response) => response.json())
    .catch(() => null);
  clearTimeout(late);
  setTimeout(poll, answer?.run?.catching_up ? 0 : POLL_MS);
  take(answer);
}

byId("up").hidden = !location.search;
byId("clear").addEventListener("click", () => {
  document.querySelector(".client[aria-expanded=true]")?.focus({ preventScroll: true });
  choose(null);
});
byId("finder").addEventListener("input", show);
addEventListener("keydown", (event) => event.key === "Escape" && state && choose(null));
addEventListener("resize", () => state && show());
poll();
