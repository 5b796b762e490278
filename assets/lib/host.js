// Mounts a screen's module in its Streamlit component, once for each distinct set of data.
import { ApiClient as Api } from "../state/api.js";
import { createElement as el } from "./dom.js";

const mounted = new WeakMap();

export async function attach({ parentElement }) {
  const module = await import(`../${parentElement.latest.data.name}.js`);
  // Imports can finish in any order, so a call acts on the latest data, and not on its own.
  const { data, setTriggerValue } = parentElement.latest;
  const signature = JSON.stringify(data);
  let state = mounted.get(parentElement);
  if (state?.signature !== signature || !state.root.isConnected) {
    state?.life.abort();
    state?.root.remove();
    state = { signature, life: new AbortController(), root: el("div.dld", { tabIndex: -1 }) };
    mounted.set(parentElement, state);
    parentElement.append(state.root);
    const { root, life } = state;
    // `life` ends every listener and timer of the screen.
    const screen = { root, data, api: Api.of(data.link), signal: life.signal, send: (value) => state.send("sent", value) };
    Promise.resolve(module.mount(screen)).catch((error) => root.replaceChildren(el("p.problem", error.message)));
  }
  state.send = setTriggerValue;
  return () => {
    state.life.abort();
    state.root.remove();
  };
}
