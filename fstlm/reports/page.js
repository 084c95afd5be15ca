const list = document.getElementById("changes");
const changes = [...list.children];
const ORDERS = {
  most: (one, other) => other.dataset.gain - one.dataset.gain,
  least: (one, other) => one.dataset.gain - other.dataset.gain,
  input: (one, other) => one.dataset.place - other.dataset.place,
};

document.getElementById("order").addEventListener("change", ({ target }) => {
  for (const change of changes.sort(ORDERS[target.value])) list.append(change);
});

document.getElementById("find").addEventListener("input", ({ target }) => {
  const sought = target.value.toLowerCase();
  for (const change of changes) {
    const said = change.firstElementChild.textContent.replace(/\s+/g, " ");
    change.hidden = !said.toLowerCase().includes(sought);
  }
});

// A sentence gets its tables and its picture when it is first opened.
for (const change of changes) {
  change.addEventListener("toggle", () => fill(change), { once: true });
}

async function fill(change) {
  change.append(change.querySelector("template").content);
  const frame = change.querySelector(".lattice");
  frame.append(await unpacked(change.dataset.picture));
  makeZoomable(frame, change.querySelector("input"));
}

async function unpacked(picture) {
  const bytes = Uint8Array.from(atob(picture), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const text = await new Response(stream).text();
  return new DOMParser().parseFromString(text, "image/svg+xml").documentElement;
}

// The slider counts doublings, from the whole lattice in view to twice its natural size.
function makeZoomable(frame, slider) {
  const picture = frame.firstChild;
  const natural = Math.log2(picture.width.baseVal.value / frame.clientWidth);
  slider.min = Math.min(natural, 0);
  slider.max = Math.max(natural, 0) + 1;
  slider.value = slider.min;

  function zoom(x = frame.clientWidth / 2, y = frame.clientHeight / 2) {
    const across = (frame.scrollLeft + x) / frame.scrollWidth;
    const down = (frame.scrollTop + y) / frame.scrollHeight;
    picture.style.width = `${100 * 2 ** slider.value}%`;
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
