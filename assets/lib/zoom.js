// Zoom into the picture in `stage` by click, wheel or key. The view follows the pointer.

const CLOSE = 3;
const CLOSEST = 12;

export function zoomable(stage, fullSource) {
  let scale = 1;
  function set(value) {
    scale = Math.min(CLOSEST, Math.max(1, value));
    stage.style.setProperty("--zoom", scale);
    stage.classList.toggle("zoomed", scale > 1);
    const image = stage.querySelector("img");
    const source = scale > 1 && fullSource();
    if (image && source && !image.src.endsWith(source)) image.src = source;
  }
  const toggle = () => set(scale > 1 ? 1 : CLOSE);
  stage.onclick = (event) => void (event.detail > 1 || toggle()); // a double click may have opened it
  stage.onwheel = (event) => (event.preventDefault(), set(scale * Math.exp(-event.deltaY / 400)));
  stage.onpointermove = ({ clientX, clientY }) => {
    const { left, top } = stage.getBoundingClientRect();
    stage.style.setProperty("--origin", `${clientX - left}px ${clientY - top}px`);
  };
  stage.onpointerleave = () => stage.style.removeProperty("--origin");
  return { toggle, reset: () => set(1) };
}
