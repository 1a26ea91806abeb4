// The browser's side of ChartWidget.

const DASHES = ["solid", "dash", "dot", "dashdot"];
const GRID = "rgba(128, 128, 128, 0.2)";
const ASK_AGAIN_MS = 5000;
const SILENT_KERNEL_MS = 6000;
const OPTIONS = {
  displaylogo: false,
  showSendToCloud: false,
  typesetMath: false,
  doubleClick: false,
  modeBarButtonsToRemove: ["resetScale2d"],
};

// All charts of a page share plotly.js.
const library = (globalThis.fanhubPlotly ??= { ...Promise.withResolvers(), askedAt: -Infinity });

async function loadLibrary(gzipped) {
  if (library.loading || !gzipped?.byteLength) return;
  library.loading = true;
  const text = new Blob([gzipped]).stream().pipeThrough(new DecompressionStream("gzip"));
  const script = new Response(text, { headers: { "Content-Type": "text/javascript" } });
  const url = URL.createObjectURL(await script.blob());
  await import(url);
  URL.revokeObjectURL(url);
  library.resolve(window.Plotly);
}

function askForLibrary(model) {
  loadLibrary(model.get("library"));
  if (library.loading || performance.now() - library.askedAt < ASK_AGAIN_MS) return;
  library.askedAt = performance.now();
  model.send({ wants: "library" });
}

// Plotly shows a number as local time, and text as it is written.
const toText = (ms) => new Date(ms).toISOString().slice(0, -1);
const toMs = (text) => {
  const [day, time = "00:00"] = text.split(/[ T]/);
  return Date.parse(`${day}T${time.length === 2 ? `${time}:00` : time}Z`);
};

function tracesOf({ lines, points }, colours) {
  let at = points.byteOffset;
  const take = (size) => new Float64Array(points.buffer.slice(at, (at += size)));
  return lines.map(({ name, colour, size }) => {
    const [x, y] = [take(size), take(size)];
    // A value with no neighbour would be a line of no length, so it gets a dot.
    const dots = Array.from(y, (_, i) => (isNaN(y[i - 1]) && isNaN(y[i + 1]) ? 5 : 0));
    return {
      name,
      uid: `line${colour}`,
      x: Array.from(x, toText),
      y,
      mode: dots.some(Boolean) ? "lines+markers" : "lines",
      marker: { size: dots, opacity: 1, line: { width: 0 } },
      line: {
        width: 1.5,
        color: colours[colour % colours.length],
        dash: DASHES[Math.floor(colour / colours.length) % DASHES.length],
      },
      hoverlabel: { namelength: -1 },
    };
  });
}

function layoutOf(given, gaps, textColour, resets) {
  const layout = structuredClone(given);
  const marks = gaps.map(toText).map((x) => ({
    type: "line",
    x0: x,
    x1: x,
    yref: "paper",
    y0: 0,
    y1: 1,
    line: { color: "red", dash: "dot", width: 1.5 },
  }));
  return {
    paper_bgcolor: "rgba(0, 0, 0, 0)",
    plot_bgcolor: "rgba(0, 0, 0, 0)",
    // The reader's zoom and hidden lines outlast each redrawing.
    uirevision: "live",
    ...layout,
    font: { color: textColour, ...layout.font },
    xaxis: { uirevision: resets, gridcolor: GRID, ...layout.xaxis },
    yaxis: { uirevision: resets, gridcolor: GRID, zerolinecolor: GRID, ...layout.yaxis },
    shapes: [...(layout.shapes ?? []), ...marks],
  };
}

function initialize({ model }) {
  loadLibrary(model.get("library"));
  model.on("msg:custom", (message, buffers) => message.gives && loadLibrary(buffers[0]));
}

function render({ model, el }) {
  const add = (tag) => el.appendChild(document.createElement(tag));
  const [graph, note, style] = ["div", "div", "style"].map(add);
  const view = Math.random().toString(36).slice(2);
  el.classList.add("fanhub-chart");
  el.style.color = "var(--jp-content-font-color1, inherit)";
  note.style.cssText = "min-height: 1.4em; font-size: 12px; opacity: 0.75; margin-left: 50px";
  let plotly;
  let pending = 0;
  let dragging = false;
  let drawnColour;
  let resets = 1;
  let beatAt = Date.now();

  function tellZoom(edges) {
    const { [view]: former, ...others } = model.get("zooms");
    if (!edges && !former) return;
    model.set("zooms", edges ? { ...others, [view]: edges } : others);
    model.save_changes();
  }

  function noteZoom(change) {
    if (!Object.keys(change).some((name) => name.startsWith("xaxis."))) return;
    const { autorange, range } = graph.layout.xaxis;
    const edges = autorange ? [NaN] : range.map(toMs);
    tellZoom(edges.every(Number.isFinite) ? edges : undefined);
  }

  // Plotly's own ways back either drop a range that the user has set, or freeze the time axis.
  function reset() {
    resets++;
    tellZoom();
    schedule();
  }

  async function draw() {
    pending = 0;
    // Redrawing would end a drag.
    if (dragging || !plotly) return;
    const isFirst = !drawnColour;
    const frame = model.get("frame");
    drawnColour = getComputedStyle(el).color || "black";
    const layout = layoutOf(model.get("plot_layout"), frame.gaps, drawnColour, resets);
    const traces = tracesOf(frame.zoomed[view] ?? frame, model.get("colours"));
    await plotly.react(graph, traces, layout, OPTIONS);
    if (!isFirst) return;
    style.textContent = `.${CSS.escape(model.get("picture"))} { display: none !important }`;
    graph.on("plotly_relayout", noteZoom);
    graph.on("plotly_doubleclick", reset);
  }

  function check() {
    askForLibrary(model);
    // The theme may change while no frame comes.
    if (drawnColour && drawnColour !== getComputedStyle(el).color) schedule();
    const isLost = model.get("beat") > 0 && Date.now() - beatAt > SILENT_KERNEL_MS;
    const since = new Date(beatAt).toLocaleTimeString();
    const lost = `Not live: the kernel has been silent since ${since}. If it has restarted, run the cell again.`;
    note.textContent = isLost ? lost : model.get("note");
  }

  // However many frames come while the page is busy or hidden, only the last is drawn.
  const schedule = () => (pending ||= requestAnimationFrame(draw));
  const release = () => {
    if (dragging) setTimeout(schedule);
    dragging = false;
  };
  const resize = () => drawnColour && graph.offsetWidth && plotly.Plots.resize(graph);
  const sizes = new ResizeObserver(resize);
  const checks = setInterval(check, 1000);

  graph.addEventListener("pointerdown", () => (dragging = true), true);
  for (const end of ["pointerup", "pointercancel"]) window.addEventListener(end, release, true);
  sizes.observe(el);
  model.on("change:frame", schedule);
  model.on("change:plot_layout", schedule);
  model.on("change:note", check);
  model.on("change:beat", () => (beatAt = Date.now()));
  library.promise.then((loaded) => {
    plotly = loaded;
    schedule();
  });
  check();

  return () => {
    cancelAnimationFrame(pending);
    clearInterval(checks);
    sizes.disconnect();
    for (const end of ["pointerup", "pointercancel"]) window.removeEventListener(end, release, true);
    plotly?.purge(graph);
    tellZoom();
  };
}

export default { initialize, render };
