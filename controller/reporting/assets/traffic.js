// The plots of the updates: the buffer, the queue, the antenna's track and the radio.

import { add, frame, greatest, least, rowsOf, short, tip } from "./axes.js";
import { percent, seconds } from "./dom.js";

const MOST_NAMED_SLOTS = 24;

export function drawBuffer(holder, { buffer }, look) {
  const weights = [0, ...buffer.map(([, weight]) => 100 * weight)];
  const { svg, x, y } = frame(holder, {
    xs: [-0.6, buffer.length - 0.4], ys: [least(weights), 1.45 * greatest(weights) || 1], xTicks: [],
    xLabel: "slots, from the oldest to the newest", yLabel: "weight (%)",
  });
  const half = 0.38 * (x(1) - x(0));
  buffer.forEach(([name, weight], slot) => {
    const [cx, end] = [x(slot), y(100 * weight)];
    const group = add(svg, "g", { class: `slot ${look.emphasis(name)}` });
    add(group, "rect", {
      class: look.isRare(name) ? "rare" : "arrived",
      x: cx - half, width: 2 * half, y: Math.min(end, y(0)), height: Math.abs(y(0) - end),
    });
    tip(group, `${name}: ${percent(weight)}`);
    const turned = `translate(${cx + 4} ${Math.min(end, y(0)) - 6}) rotate(-90)`;
    if (buffer.length <= MOST_NAMED_SLOTS) add(group, "text", { transform: turned }, short(name, 10));
  });
}

const began = (upload) => upload.ended_s - upload.air_s;
const widened = (low, high) => [low, high > low ? high : low + 1];

function bar({ x, y }, parent, kind, from, to, at, thickness) {
  add(parent, "rect", {
    class: kind, x: x(from), width: Math.max(x(to) - x(from), 1), y: y(at) - thickness / 2, height: thickness,
  });
}

export function drawQueue(holder, { uploads, clients }, look) {
  const names = clients.map((client) => client.name).filter((name) => uploads.some((upload) => upload.client === name));
  const axes = frame(holder, {
    xs: widened(least(uploads.map((u) => began(u) - u.wait_s)), greatest(uploads.map((u) => u.ended_s))),
    xLabel: "the run's clock (s)", ...rowsOf(names),
  });
  const thickness = Math.min(12, 0.7 * (axes.y(1) - axes.y(0)));
  for (const upload of uploads) {
    const [row, group] = [names.indexOf(upload.client), add(axes.svg, "g", { class: look.emphasis(upload.client) })];
    if (upload.wait_s) bar(axes, group, "waiting", began(upload) - upload.wait_s, began(upload), row, thickness);
    bar(axes, group, "arrived", began(upload), upload.ended_s, row, thickness);
    tip(group, `${upload.client}: waited ${seconds(upload.wait_s)}, sent for ${seconds(upload.air_s)}`);
  }
}

export function drawTrack(holder, { uploads, legs, fit, length_m }, look) {
  const from = uploads.length ? least(uploads.map(began)) : legs[0].began_s;
  const xs = widened(from, greatest([...uploads, ...legs].map((each) => each.ended_s)));
  const axes = frame(holder, {
    xs, ys: [-0.04 * length_m, 1.04 * length_m], xLabel: "the run's clock (s)", yLabel: "along the guide (m)",
  });
  for (const upload of uploads) {
    const u_m = fit?.clients.find((client) => client.name === upload.client)?.u_m ?? null;
    if (u_m === null) continue;
    const group = add(axes.svg, "g", { class: `upload ${look.emphasis(upload.client)}` });
    bar(axes, group, "arrived", began(upload), upload.ended_s, Math.min(length_m, Math.max(0, u_m)), 8);
    tip(group, upload.client);
  }
  // The line breaks where the carriage was moved between two legs, as on a resume.
  const lines = [];
  for (const leg of legs) {
    if (!(Math.abs(lines.at(-1)?.at(-1)[1] - leg.from_m) <= 0.01)) lines.push([]);
    lines.at(-1).push([leg.began_s, leg.from_m], [leg.ended_s, leg.to_m]);
  }
  for (const line of lines) axes.curve(axes.svg, since(from, line), { class: "curve track" });
}

function since(time, points) {
  const first = points.findIndex(([t]) => t > time);
  if (first <= 0) return first ? [] : points;
  const [[t0, x0], [t1, x1]] = points.slice(first - 1);
  return [[time, x0 + ((x1 - x0) * (time - t0)) / (t1 - t0)], ...points.slice(first)];
}

export function drawRadio(holder, { bursts }, look) {
  const levels = bursts.map((burst) => burst.heard_db);
  const rate = (burst) => burst.goodput_bps / 1e6;
  const { svg, x, y } = frame(holder, {
    xs: [least(levels) - 1, greatest(levels) + 1], ys: [0, 1.1 * greatest(bursts.map(rate)) || 1],
    xLabel: "SNR of the bursts (dB)", yLabel: "goodput (Mbit/s)",
  });
  for (const burst of bursts) {
    const kind = `${burst.retries ? "straggler" : "arrived"} ${look.emphasis(burst.client)}`;
    const dot = add(svg, "circle", { class: kind, cx: x(burst.heard_db), cy: y(rate(burst)), r: 3 });
    tip(dot, `${burst.client}: ${burst.scheme}, packets sent again: ${burst.retries}`);
  }
}
