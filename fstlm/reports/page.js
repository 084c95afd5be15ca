const list = document.getElementById("changes");
const changes = [...list.children];
const others = [...document.getElementById("others").content.children];
const order = document.getElementById("order");
const find = document.getElementById("find");
const MAX_OTHERS = 50; // of the sentences that did not change, the most that Find shows
const MIN_START_SCALE = 0.75; // a lattice opens no smaller than this, so that it can be read
const byPlace = (one, other) => one.dataset.place - other.dataset.place;
const ORDERS = new Map([
  ["most", (one, other) => other.dataset.gain - one.dataset.gain || byPlace(one, other)],
  ["least", (one, other) => one.dataset.gain - other.dataset.gain || byPlace(one, other)],
  ["input", byPlace],
]);
let listedOrder = "most";

// The address holds the order, the search and the open sentences, so Back, Reload and links work.
function showAddress() {
  const view = new URLSearchParams(location.hash.slice(1));
  const openPlaces = view.getAll("open");
  order.value = ORDERS.has(view.get("order")) ? view.get("order") : "most";
  find.value = view.get("find") ?? "";
  sort();
  filter();
  for (const change of changes) change.open = openPlaces.includes(change.dataset.place);
}

function currentAddress() {
  const view = new URLSearchParams();
  if (order.value !== "most") view.set("order", order.value);
  if (find.value) view.set("find", find.value);
  for (const change of changes) if (change.open) view.append("open", change.dataset.place);
  return `#${view}`;
}

addEventListener("popstate", showAddress);
order.addEventListener("change", () => {
  sort();
  history.pushState(null, "", currentAddress());
});
find.addEventListener("input", () => {
  filter();
  history.replaceState(null, "", currentAddress());
});
for (const change of changes) {
  change.firstElementChild.addEventListener("click", (event) => {
    event.preventDefault(); // toggle it here, so that the address can follow at once
    change.open = !change.open;
    history.pushState(null, "", currentAddress());
  });
  change.addEventListener("toggle", () => fill(change), { once: true });
}
showAddress();
if (performance.getEntriesByType("navigation")[0]?.type === "navigate") {
  changes.find((change) => change.open)?.scrollIntoView(); // a link to a sentence was followed
}

function sort() {
  if (order.value === listedOrder) return;
  listedOrder = order.value;
  for (const change of changes.sort(ORDERS.get(listedOrder))) list.append(change);
}

// Find looks in the key, the old words, the new words and the references, each a line of its own.
function filter() {
  const comparable = (text) => text.normalize().toLowerCase().replace(/[^\S\n]+/g, " ");
  const sought = comparable(find.value).trim();
  const matches = (entry) => comparable(entry.dataset.texts).includes(sought);
  for (const change of changes) change.hidden = Boolean(sought) && !matches(change);
  const foundOthers = sought ? others.filter(matches) : [];
  document.getElementById("unchanged").replaceChildren(...foundOthers.slice(0, MAX_OTHERS));

  const changed = changes.filter((change) => !change.hidden).length;
  document.getElementById("found").textContent = sought && describe(changed, foundOthers.length);
}

function describe(changed, unchanged) {
  if (!changed && !unchanged) return "No sentence matches.";
  const parts = [];
  if (changed) parts.push(`${changed} that changed`);
  if (unchanged) parts.push(`${unchanged} that did not change`);
  const limit = unchanged > MAX_OTHERS ? `, of which the first ${MAX_OTHERS} are shown` : "";
  return `Found ${parts.join(" and ")}${limit}.`;
}

// A sentence gets its tables and its picture when it is first opened.
async function fill(change) {
  change.append(change.querySelector("template").content);
  const frame = change.querySelector(".lattice");
  if (!frame) return;
  frame.append(await unpacked(change.dataset.picture));
  const observer = new ResizeObserver(() => {
    if (!frame.clientWidth) return; // Find has hidden it
    observer.disconnect();
    makeZoomable(frame, change.querySelector("input"));
    centreOnFirstChange(frame);
  });
  observer.observe(frame);
}

async function unpacked(picture) {
  const bytes = Uint8Array.from(atob(picture), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const text = await new Response(stream).text();
  return new DOMParser().parseFromString(text, "image/svg+xml").documentElement;
}

function centreOnFirstChange(frame) {
  const arcs = [...frame.querySelectorAll(".new, .old")].map((arc) => arc.getBoundingClientRect());
  const [first] = arcs.sort((one, other) => one.left - other.left);
  const view = frame.getBoundingClientRect();
  frame.scrollBy(first.left - view.left - view.width / 4, first.top - view.top - view.height / 2);
}

// The slider counts doublings of the natural size, from the whole lattice in view to twice the size.
function makeZoomable(frame, slider) {
  const picture = frame.firstChild;
  const naturalWidth = picture.width.baseVal.value;
  const wholeInView = Math.min(Math.log2((frame.clientWidth - 1) / naturalWidth), 0);
  slider.min = wholeInView;
  slider.max = 1;
  slider.value = Math.max(wholeInView, Math.log2(MIN_START_SCALE));

  function zoom(x = frame.clientWidth / 2, y = frame.clientHeight / 2) {
    const across = (frame.scrollLeft + x) / frame.scrollWidth;
    const down = (frame.scrollTop + y) / frame.scrollHeight;
    picture.style.width = `${naturalWidth * 2 ** slider.value}px`;
    frame.scrollTo(across * frame.scrollWidth - x, down * frame.scrollHeight - y);
  }

  zoom();
  slider.addEventListener("input", () => zoom());
  frame.addEventListener("wheel", (event) => {
    if (!event.ctrlKey) return; // as a pinch has it too
    event.preventDefault();
    slider.value -= Math.sign(event.deltaY) / 8;
    const { left, top } = frame.getBoundingClientRect();
    zoom(event.clientX - left, event.clientY - top);
  });
  frame.addEventListener("mousemove", (event) => {
    if (event.buttons === 1) frame.scrollBy(-event.movementX, -event.movementY);
  });
}
