"use strict";

const { trials, colormap } = JSON.parse(document.getElementById("data").textContent);
const query = (selector) => document.querySelector(selector);
const queryAll = (selector) => [...document.querySelectorAll(selector)];
const getChecked = (name) => query(`input[name=${name}]:checked`);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

const MAX_ZOOM = 32;
const panels = query("#panels");
// One view serves every canvas: the zoom, and the centre as a fraction of the preview.
const view = { zoom: 1, x: 0.5, y: 0.5 };
let sources = new Map(); // canvas -> what it shows
let latestRequest = 0;

function showScores() {
  for (const name of ["level", "metric"]) {
    for (const element of queryAll(`[data-${name}]`)) {
      element.hidden = element.dataset[name] !== getChecked(name).value;
    }
  }
}

function highlightSeries(event) {
  const series = event.target.closest("[data-series]")?.dataset.series;
  for (const element of queryAll("svg [data-series], .legend [data-series]")) {
    element.classList.toggle("faded", series !== undefined && element.dataset.series !== series);
  }
}

async function decodeImage(url) {
  const image = new Image();
  await new Promise((resolve) => Object.assign(image, { onload: resolve, src: url }));
  const canvas = new OffscreenCanvas(image.width, image.height);
  canvas.getContext("2d").drawImage(image, 0, 0);
  return canvas;
}

function getPixels(canvas) {
  return canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
}

function drawErrorMap(preview, truth, range) {
  const map = getPixels(preview);
  const values = map.data;
  for (let offset = 0; offset < values.length; offset += 4) {
    let error = 0;
    for (let k = offset; k < offset + 3; k++) error += Math.abs(values[k] - truth[k]);
    values.set(colormap[Math.min(255, Math.round((255 * error) / (3 * range)))], offset);
  }
  const canvas = new OffscreenCanvas(map.width, map.height);
  canvas.getContext("2d").putImageData(map, 0, 0);
  return canvas;
}

async function showImages() {
  const request = ++latestRequest;
  panels.ariaBusy = "true";
  const image = getChecked("image");
  const figures = [...panels.children];
  const entries = figures.map((_, index) =>
    index === 0
      ? { preview: image.nextElementSibling.src, note: image.dataset.note }
      : trials[[image.value, index - 1, getChecked("rate").value, getChecked("noise").value]],
  );
  const previews = await Promise.all(entries.map((entry) => entry.preview && decodeImage(entry.preview)));
  if (request !== latestRequest) return;
  const truth = getPixels(previews[0]).data;
  const range = Number(query("#range").value);
  sources = new Map();
  figures.forEach((figure, index) => {
    const preview = previews[index];
    const [main, map] = figure.querySelectorAll("canvas");
    figure.querySelector(".note").textContent = entries[index].note;
    figure.querySelector(".time").textContent = entries[index].time ?? "";
    sources.set(main, preview);
    if (map) sources.set(map, preview && drawErrorMap(preview, truth, range));
  });
  query("#max-error").textContent = `${range} or more`;
  panels.classList.toggle("plain", !query("#errors").checked);
  panels.style.setProperty("--aspect", previews[0].width / previews[0].height);
  drawPanels();
  panels.ariaBusy = "false";
}

function drawPanels() {
  const half = 0.5 / view.zoom;
  view.x = clamp(view.x, half, 1 - half);
  view.y = clamp(view.y, half, 1 - half);
  query("#zoom").value = Math.log2(view.zoom);
  query("#zoom-factor").value = `${view.zoom.toFixed(1)}×`;
  panels.classList.toggle("zoomed", view.zoom > 1);
  for (const [canvas, source] of sources) {
    canvas.width = Math.max(1, Math.round(canvas.clientWidth * devicePixelRatio));
    canvas.height = Math.max(1, Math.round(canvas.clientHeight * devicePixelRatio));
    if (!source) continue;
    const [width, height] = [canvas.width * view.zoom, canvas.height * view.zoom];
    const context = canvas.getContext("2d");
    context.imageSmoothingEnabled = width < 2 * source.width; // enlarged pixels stay square
    context.imageSmoothingQuality = "high";
    context.drawImage(source, (half - view.x) * width, (half - view.y) * height, width, height);
  }
}

// The point that is (x, y) from the middle of a canvas, in fractions of its size, stays where it is.
function zoomTo(zoom, x = 0, y = 0) {
  zoom = clamp(zoom, 1, MAX_ZOOM);
  view.x += x * (1 / view.zoom - 1 / zoom);
  view.y += y * (1 / view.zoom - 1 / zoom);
  view.zoom = zoom;
  drawPanels();
}

function panView(x, y) {
  view.x += x / view.zoom;
  view.y += y / view.zoom;
  drawPanels();
}

const KEYS = {
  "+": () => zoomTo(view.zoom * 1.5),
  "-": () => zoomTo(view.zoom / 1.5),
  ArrowLeft: () => panView(-0.1, 0),
  ArrowRight: () => panView(0.1, 0),
  ArrowUp: () => panView(0, -0.1),
  ArrowDown: () => panView(0, 0.1),
};

for (const canvas of queryAll("#panels canvas")) {
  let dragEvent = null;
  canvas.onwheel = (event) => {
    if (view.zoom === 1 && event.deltaY >= 0) return; // let the page scroll
    event.preventDefault();
    const [x, y] = [event.offsetX / canvas.clientWidth, event.offsetY / canvas.clientHeight];
    zoomTo(view.zoom * 2 ** clamp(-event.deltaY / 200, -0.6, 0.6), x - 0.5, y - 0.5);
  };
  canvas.onpointerdown = (event) => {
    dragEvent = event;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (event.pointerId !== dragEvent?.pointerId) return;
    const [x, y] = [dragEvent.clientX - event.clientX, dragEvent.clientY - event.clientY];
    dragEvent = event;
    panView(x / canvas.clientWidth, y / canvas.clientHeight);
  };
  canvas.onlostpointercapture = () => (dragEvent = null);
  canvas.ondblclick = () => zoomTo(1);
  canvas.onkeydown = (event) => {
    if (!KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    KEYS[event.key]();
  };
}

query("#colorbar").style.background = `linear-gradient(to right, ${colormap.map((rgb) => `rgb(${rgb})`)})`;
query("#zoom").oninput = (event) => zoomTo(2 ** event.target.value);
query("#images").onchange = (event) => event.target.id === "zoom" || showImages();
query("#scores").onchange = showScores;
query("#scores").onpointerover = query("#scores").onpointerleave = highlightSeries;
addEventListener("resize", drawPanels);
showScores();
showImages();
