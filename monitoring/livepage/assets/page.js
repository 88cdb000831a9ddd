"use strict";

const byId = (id) => document.getElementById(id);

// Strings given to append become text nodes, so nothing here is parsed as HTML.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const number = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const percent = (share) => (share === null ? "–" : (Math.floor(share * 1000) / 10).toFixed(1) + "%");
const hitRatio = (rates) => (rates.reads > 0 ? 1 - rates.misses / rates.reads : null);
const mebibytes = (bytes) => number(bytes / 2 ** 20) + " MiB";

function bar(whole, parts) {
  return element("div", "bar", ...Object.entries(parts).map(([tone, part]) => {
    const span = element("span", tone);
    span.style.width = (whole > 0 ? (100 * part) / whole : 0) + "%";
    return span;
  }));
}

// axisTop is the least round number above n whose quarters are round too.
function axisTop(n) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(n, 1)));
  return unit * [1, 1.2, 1.6, 2, 4, 6, 8, 10].find((step) => step * unit >= n);
}

function drawChart(svg, points, top, label, lines) {
  const { width, height } = svg.getBoundingClientRect();
  const left = 40, right = width - 2, ceiling = 8, floor = height - 20;
  const end = points.at(-1)?.millis ?? 0;
  const seconds = Math.max(1, Math.ceil((end - (points[0]?.millis ?? end)) / 60000)) * 60;
  const x = (millis) => right - ((right - left) * (end - millis)) / (seconds * 1000);
  const y = (value) => floor - ((floor - ceiling) * value) / top;

  svg.replaceChildren();
  for (let i = 0; i <= 4; i++) {
    const value = (top * i) / 4, ago = (seconds * i) / 4;
    svg.append(
      shape("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
      shape("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, label(value)),
      shape("text", { x: x(end - ago * 1000), y: height - 3, "text-anchor": i ? "middle" : "end" }, i ? `−${ago} s` : "now"),
    );
  }
  for (const [tone, valueOf] of Object.entries(lines)) {
    const known = points.filter((point) => valueOf(point) !== null);
    if (known.length === 0) continue;
    const path = known.map((point) => `${x(point.millis)},${y(valueOf(point))}`).join(" ");
    svg.append(
      shape("polygon", { class: tone, points: `${x(known[0].millis)},${floor} ${path} ${x(known.at(-1).millis)},${floor}` }),
      shape("polyline", { class: tone, points: path }),
    );
  }
}

function showCharts(points) {
  drawChart(byId("ratio"), points, 1, (share) => share * 100 + "%", { memory: hitRatio });
  const peak = Math.max(0, ...points.flatMap((p) => [p.reads, p.loads, p.bypasses]));
  drawChart(byId("load"), points, axisTop(peak), number, {
    redis: (p) => p.reads, stopped: (p) => p.bypasses, misses: (p) => p.loads,
  });
}

function showDiagnosis(diagnosis, tables) {
  const condition = diagnosis?.condition;
  const title = condition ?? "Measuring…";
  if (condition) byId("diagnosis").dataset.condition = condition;
  else delete byId("diagnosis").dataset.condition;
  // Rewriting a live region would have screen readers repeat it every second.
  if (byId("condition").textContent !== title) byId("condition").textContent = title;
  byId("summary").textContent = diagnosis?.summary ?? "";
  byId("action").textContent = diagnosis?.action ?? "";
  for (const item of byId("failures").children) item.classList.toggle("active", item.dataset.condition === condition);

  const differing = tables.filter((t) => t.mismatches > 0).map((t) => `${t.name} (${t.mismatches})`);
  byId("audit").textContent = differing.length
    ? `The audit has found rows that were written without the plugin: ${differing.join(", ")}.` : "";
}

function showTiles({ total, instance }) {
  const tile = (name, value, note, bad) => element("div", "card",
    element("dt", "", name), element("dd", bad ? "value bad" : "value", value), element("dd", "quiet", note));
  const count = (n, noun) => `${n} ${noun}${n === 1 ? "" : "s"}`;
  byId("tiles").replaceChildren(
    tile("Hit ratio", percent(hitRatio(total)), `${number(total.misses)} misses a second`),
    tile("Reads", number(total.reads) + "/s", `${number(total.bypasses)}/s more bypass it`),
    tile("Database loads", number(total.loads) + "/s", total.loads > 0 ? `one per ${number(total.reads / total.loads)} reads` : "none needed"),
    tile("Limiter", `${instance.loadsRunning} of ${instance.loadLimit}`, `running; ${number(instance.loadsQueued)} queued`),
    tile("Memory", mebibytes(instance.memoryBytes), `of ${mebibytes(instance.memoryLimit)}; ${number(instance.memoryEntries)} entries`),
    tile("Redis", instance.redis || "–",
      instance.redis === "none" ? "single process" : `${count(instance.instances, "instance")}; ${count(instance.outages, "outage")}`,
      !["up", "none"].includes(instance.redis)),
  );
}

function tableRow(t) {
  return element("tr", "", ...[
    element("code", "", t.name),
    bar(t.reads, { memory: t.memory, redis: t.redis, stopped: t.stopped, misses: t.misses }),
    percent(hitRatio(t)),
    ...[t.reads, t.misses, t.coalesced, t.loads].map(number),
    t.loadMillis > 0 ? number(t.loadMillis) + " ms" : "–",
    ...[t.bypasses, t.shed, t.drops].map(number),
  ].map((cell) => element("td", "", cell)));
}

function keyRow(key, _, all) {
  return element("li", "",
    element("span", "", element("code", key.masked ? "quiet" : "", key.key), element("span", "quiet", key.table)),
    bar(all[0].reads, { redis: key.reads }),
    element("span", "", number(key.reads)));
}

function bypassRow(bypass) {
  return element("li", "",
    element("span", "", element("code", "", bypass.reason), element("span", "quiet", bypass.table)),
    element("span", "", number(bypass.reads)),
    element("p", "", bypass.why),
    element("p", "quiet", bypass.remedy));
}

function fill(id, items, row, empty) {
  byId(id).replaceChildren(...(items?.length ? items.map(row) : [empty]));
}

function show(view) {
  showDiagnosis(view.diagnosis, view.tables ?? []);
  showTiles(view);
  showCharts(view.points ?? []);
  fill("tables", view.tables, tableRow, element("tr", "", element("td", "quiet", "No tagged model has been read yet.")));
  fill("keys", view.hotKeys, keyRow, element("li", "quiet", "None yet."));
  fill("bypasses", view.bypasses, bypassRow, element("li", "quiet", "None has."));
  byId("status").textContent = `This instance, over the last ${Math.round(view.seconds)} s`;
}

async function poll() {
  const url = new URL(location.href);
  url.username = url.password = ""; // fetch refuses them, and the browser remembers them
  url.searchParams.set("format", "json");
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(30000) });
    if (!response.ok) throw new Error(`status ${response.status}`);
    show(await response.json());
    document.body.classList.remove("offline");
  } catch (error) {
    document.body.classList.add("offline");
    byId("status").textContent = `No answer (${error.message}); these figures are old. Retrying…`;
  }
  setTimeout(poll, 1000);
}

poll();
