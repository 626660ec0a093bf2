// Users' text reaches the page through textContent, and Plotly through `plain`: never as markup.
const [BLUE, RED, GREY, GRID] = ["#2563c9", "#d1343c", "#7b8798", "#edf0f4"];
const PALETTE = [BLUE, "#d98200", "#1a9474", "#8b55c9", "#c9508f", GREY];
const [POINTS, SHARE_POINTS, CARDS, MARKS] = [600, 100, 20, 40]; // The most that are drawn at once.
const CONFIG = { displayModeBar: false, responsive: true, doubleClick: false, showTips: false };
const STYLE = { font: { family: "system-ui, sans-serif", size: 11, color: "#5f6b7c" }, showlegend: false };

const $ = (selector) => document.querySelector(selector);
const plain = (text) => text.replace(/[&<>$%]/g, (c) => `&#${c.charCodeAt(0)};`);

// Plotly would show a number of milliseconds in the reader's time zone, but takes a date as it is written.
const place = (x) => (current.timed ? new Date(x).toISOString().slice(0, -1).replace("T", " ") : x);
const unplace = (x) => (current.timed ? Date.parse(`${x.replace(" ", "T")}${x.includes(" ") ? "Z" : ""}`) : x);

function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function legend(label, colour) {
  const element = make("span", "legend", `■ ${label}`);
  element.style.color = colour;
  return element;
}

function unpack(id) {
  const bytes = Uint8Array.from(atob($(id).textContent), (c) => c.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

// The points in view as runs of equally many rows, few enough to draw. No run reaches across a break.
function runs(x, counts, [from, to], most, breaks = new Set()) {
  const inView = [...x.keys()].filter((i) => !(x[i + 1] <= from || x[i - 1] >= to));
  const rows = inView.reduce((total, i) => total + counts[i], 0);
  const coarsest = inView.reduce((largest, i) => Math.max(largest, counts[i]), 1);
  const size = coarsest * Math.max(1, Math.floor(rows / most / coarsest));
  const groups = [];
  let filled = size;
  for (const i of inView) {
    if (filled + counts[i] > size || breaks.has(x[i])) {
      groups.push([]);
      filled = 0;
    }
    groups.at(-1).push(i);
    filled += counts[i];
  }
  return groups;
}

function pool(groups, values, how, weights) {
  return groups.map((group) => {
    const present = group.filter((i) => values[i] !== null);
    if (!present.length) return null;
    if (how) return present.map((i) => values[i]).reduce((a, b) => how(a, b));
    const sum = (term) => present.reduce((total, i) => total + term(i), 0);
    return sum((i) => values[i] * weights[i]) / sum((i) => weights[i]);
  });
}

function fieldTraces(key, series, range) {
  const groups = runs(key.x, key.counts, range, series.shares ? SHARE_POINTS : POINTS, new Set(key.changes.map((c) => c.x)));
  const x = groups.map((group) => key.x[group[0]]);
  const mean = (values) => pool(groups, values, null, key.counts);
  if (series.shares) {
    return series.shares.map(([label, values], i) => ({
      x: [...x, range[1]], y: [...mean(values), mean(values).at(-1)], stackgroup: "all", line: { width: 0, shape: "hv" }, fillcolor: PALETTE[i] + (i ? "c0" : "40"),
      hovertemplate: `${plain(label)} %{y:.0%}<extra></extra>`,
    }));
  }
  const band = { x, line: { width: 0 }, hoverinfo: "skip", connectgaps: true };
  const y = mean(series.mean);
  const lone = y.map((_, i) => (y[i - 1] == null && y[i + 1] == null ? 3 : 0)); // A line would not show these.
  return [
    { ...band, y: pool(groups, series.low ?? series.mean, Math.min) },
    { ...band, y: pool(groups, series.high ?? series.mean, Math.max), fill: "tonexty", fillcolor: `${BLUE}38` },
    { x, y, mode: lone.some((size, i) => size && y[i] !== null) ? "lines+markers" : "lines", marker: { size: lone },
      line: { width: 1.1, color: BLUE }, hovertemplate: "%{y:.6~g}<extra></extra>" },
  ];
}

function evidenceTraces(key, range) {
  const lines = key.evidence.map(({ name, x, ratio }, i) => {
    const groups = runs(x, x.map(() => 1), range, POINTS);
    return { x: groups.map((group) => x[group[0]]), y: pool(groups, ratio, Math.max),
      line: { width: 1.1, color: PALETTE[i + 1] }, hovertemplate: `${name} %{y:.2f}<extra></extra>` };
  });
  const alarms = { x: key.changes.map((c) => c.alarm), y: key.changes.map((c) => c.ratio), mode: "markers",
    marker: { color: RED, size: 7 }, cliponaxis: false, hovertemplate: "change %{y:.2f}<extra></extra>" };
  return [...lines, alarms];
}

function changeMarks(key, [from, to]) {
  const inView = key.changes.map((c, i) => ({ ...c, i })).filter((c) => c.to >= from && c.from <= to);
  const numbered = inView.length <= MARKS ? inView : [];
  // One path holds them all, as thousands of separate shapes would be slow.
  const at = (x) => `${place(x)}`.replace(" ", "_");
  const path = (draw) => ({ type: "path", yref: "paper", path: inView.map(draw).join("") });
  const shapes = [
    { ...path((c) => `M${at(c.from)},0V1H${at(c.to)}V0Z`), fillcolor: `${RED}26`, fillrule: "nonzero", line: { width: 0 } },
    { ...path((c) => `M${at(c.x)},0V1`), line: { color: RED, width: 1 }, opacity: numbered.length ? 0.9 : 0.3 },
  ];
  const clusters = []; // Numbers that would cover each other share a label.
  for (const c of numbered) {
    if (c.x - clusters.at(-1)?.[0].x < (to - from) / 45) clusters.at(-1).push(c);
    else clusters.push([c]);
  }
  const annotations = clusters.map((own) => ({ x: place(own[0].x), y: 1, yref: "paper", yanchor: "bottom", name: `${own[0].i}`,
    text: `${own[0].i + 1}${own[1] ? `–${own.at(-1).i + 1}` : ""}`, showarrow: false, bgcolor: RED, borderpad: 2,
    font: { color: "#fff" }, hovertext: own.map((c) => plain(c.summary)).join("<br>") }));
  return { shapes: inView.length ? shapes : [], annotations };
}

function drawTimeline(key, range = [key.x[0], key.end]) {
  const panels = [
    ...key.series.map((series) => ({ name: series.name, traces: fieldTraces(key, series, range),
      labels: (series.shares ?? []).map(([label], i) => legend(label, PALETTE[i])),
      axis: series.shares ? { tickformat: ".0%", range: [0, 1] } : {} })),
    { name: "Statistic ÷ threshold", traces: evidenceTraces(key, range),
      axis: key.evidence.length || !key.changes.length ? { rangemode: "tozero" } : { type: "log", dtick: 1 },
      labels: key.evidence.map(({ name }, i) => legend(name, PALETTE[i + 1])) },
  ];
  const margin = { l: 56, r: 8, t: 30, b: 40 };
  const step = Math.max(104, 440 / panels.length);
  const layout = { ...STYLE, ...changeMarks(key, range), margin, height: step * panels.length + margin.t + margin.b,
    hovermode: "x", hoversubplots: "axis", grid: { rows: panels.length, columns: 1 },
    xaxis: { type: key.timed ? "date" : "linear", range: range.map(place), anchor: `y${panels.length}`, gridcolor: GRID,
      zeroline: false, title: { text: key.timed ? "" : "observation" } } };
  const data = panels.flatMap(({ traces, axis }, i) => {
    layout[`yaxis${i ? i + 1 : ""}`] = { ...axis, gridcolor: GRID, zeroline: false, fixedrange: true, nticks: 5,
      domain: [1 - (i + 1) / panels.length, 1 - (i + 24 / step) / panels.length] };
    return traces.map((trace) => ({ mode: "lines", ...trace, x: trace.x.map(place), yaxis: `y${i ? i + 1 : ""}` }));
  });
  layout.shapes.push({ type: "line", xref: "paper", x0: 0, x1: 1, yref: `y${panels.length}`, y0: 1, y1: 1,
    line: { color: "#1c2430", width: 1, dash: "dot" } });
  $("#labels").replaceChildren(...panels.map(({ name, labels }, i) => {
    const label = make("div", "", name, ...labels);
    label.style.top = `${margin.t + i * step + 4}px`;
    return label;
  }));
  $("#plot").style.height = `${layout.height}px`;
  return Plotly.react($("#plot"), data, layout, CONFIG);
}

function drawDistributions(element, { start, step, labels, clouds, before, after }) {
  const bars = (name, y, color) => ({ type: "bar", x0: start, dx: step, y, marker: { color }, opacity: 0.65,
    hovertemplate: `${name} %{y:.0%}<extra></extra>` });
  const cloud = ([x, y], color) => ({ x, y, mode: "markers", marker: { color, size: 4 }, hoverinfo: "skip" });
  const traces = clouds ? [cloud(clouds[0], GREY), cloud(clouds[1], RED)] : [bars("before", before, GREY), bars("after", after, RED)];
  const ticks = labels && { tickvals: [...labels.keys()], ticktext: labels.map((label) => plain(label.slice(0, 14))) };
  const axis = { fixedrange: true, zeroline: false, showgrid: false, nticks: 6 };
  Plotly.newPlot(element, traces, { ...STYLE, margin: { l: clouds ? 48 : 14, r: 14, t: 4, b: 22 }, hovermode: "x",
    barmode: labels ? "group" : "overlay", bargap: labels ? 0.3 : 0.05,
    xaxis: { ...axis, ...ticks }, yaxis: { ...axis, visible: Boolean(clouds) } }, CONFIG);
}

function addCard(key, change, i) {
  const zoom = make("button", "", "Zoom");
  zoom.onclick = () => drawTimeline(key, change.view).then(() => $("main").scrollIntoView({ behavior: "smooth" }));
  const facts = change.facts.map(([label, text]) => make("div", "", make("dt", "", label), make("dd", "", text)));
  const figures = change.fields.map((field) => make("figure", "",
    make("figcaption", "", make("b", "", field.name), make("span", "", field.caption),
      legend("before", GREY), legend("after", RED)), make("div", "")));
  $("#changes").append(make("article", "card",
    make("div", "bar", make("span", "badge", `${i + 1}`), make("h3", "", change.summary), zoom),
    make("div", "detail", make("dl", "", ...facts), ...figures)));
  figures.forEach((figure, f) => onceInView(figure, () => drawDistributions(figure.lastChild, change.fields[f])));
}

function onceInView(element, draw) {
  new IntersectionObserver((entries, observer) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    draw();
  }, { rootMargin: "2000px" }).observe(element);
}

function addCards(key, count = CARDS) {
  const shown = $("#changes").children.length;
  key.changes.slice(shown, shown + count).forEach((change, i) => addCard(key, change, shown + i));
  $("#more").hidden = shown + count >= key.changes.length;
}

async function show(key) {
  current = key;
  keys.forEach((other) => other.button.setAttribute("aria-current", other === key));
  $("#key").textContent = key.name === "all" && keys.length === 1 ? "Fields over time" : key.name;
  $("#about").textContent = key.about;
  document.querySelectorAll("figure .js-plotly-plot").forEach((element) => Plotly.purge(element));
  $("#changes").replaceChildren();
  await drawTimeline(key);
  addCards(key);
}

function listKeys() {
  for (const key of keys) {
    const count = key.changes.length ? make("span", "badge", `${key.changes.length}`) : "";
    key.button = Object.assign(make("button", "", make("span", "", key.name), count), { title: key.name });
    key.button.onclick = () => show(key);
    $("#keys").append(key.button);
  }
  $("nav").hidden = keys.length < 2;
  $("nav input").oninput = ({ target }) => {
    for (const key of keys) key.button.hidden = !key.name.toLowerCase().includes(target.value.toLowerCase());
  };
}

function listen() {
  $("#plot").on("plotly_relayout", (moved) => {
    if ("xaxis.range[0]" in moved || "xaxis.range[1]" in moved) {
      drawTimeline(current, $("#plot").layout.xaxis.range.map(unplace));
    }
  });
  $("#plot").on("plotly_doubleclick", () => drawTimeline(current));
  $("#plot").on("plotly_clickannotation", ({ annotation }) => {
    addCards(current, Math.max(0, +annotation.name + 1 - $("#changes").children.length));
    $("#changes").children[+annotation.name].scrollIntoView({ behavior: "smooth" });
  });
  $("#reset").onclick = () => drawTimeline(current);
  $("#more").onclick = () => addCards(current);
}

const src = URL.createObjectURL(new Blob([await unpack("#library").blob()], { type: "text/javascript" }));
await new Promise((onload) => document.head.append(Object.assign(document.createElement("script"), { src, onload })));
const keys = await unpack("#data").json();
let current;
listKeys();
await show(keys[0]);
listen();
document.body.dataset.ready = true;
