// Dragging on one of the explorer's charts chooses a time.

const LEAST_DRAG_PX = 8;

function chooseTime(press) {
  const plot = press.currentTarget;
  const box = plot.getBoundingClientRect();
  const shade = plot.parentElement.appendChild(Object.assign(document.createElement("div"), { className: "chosen" }));
  const ends = (event) => [press.clientX, Math.min(Math.max(event.clientX, box.left), box.right)].sort((a, b) => a - b);
  plot.setPointerCapture(press.pointerId);
  plot.onpointermove = (event) => {
    const [left, right] = ends(event);
    shade.style.left = `${left - plot.parentElement.getBoundingClientRect().left}px`;
    shade.style.width = `${right - left}px`;
  };
  plot.onpointerup = plot.onpointercancel = (event) => {
    plot.onpointermove = plot.onpointerup = plot.onpointercancel = null;
    shade.remove();
    const [left, right] = ends(event);
    if (event.type === "pointercancel" || right - left < LEAST_DRAG_PX) return;
    const { first, last } = plot.closest("#levels").dataset;
    const time = (x) => Number(first) + ((x - box.left) / box.width) * (last - first);
    const text = (seconds) => new Date(seconds * 1000).toISOString().replace(".000", "");
    const query = new URLSearchParams(location.search);
    query.set("since", text(Math.floor(time(left) / 1000)));
    query.set("until", text(Math.floor(time(right) / 1000) + 1));
    location.search = query;
  };
}

for (const plot of document.querySelectorAll("#levels .chart > svg")) {
  plot.addEventListener("pointerdown", (event) => event.button === 0 && chooseTime(event));
}
// An empty parameter would only lengthen the address.
document.getElementById("question")?.addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});
