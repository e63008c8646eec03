// Builds elements. Strings only ever become text nodes.

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {string | Partial<HTMLElementTagNameMap[T]>} [props] Properties, or just the class.
 * @param {Child[]} children
 */
export function h(tag, props, ...children) {
  const element = document.createElement(tag);
  if (typeof props === "object") Object.assign(element, props);
  else if (props) element.className = props;
  fill(element, children);
  return element;
}

/** Replaces an element's children. @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
  element.replaceChildren();
  append(element, children);
}

/** @param {Element} element @param {Child} child */
export function append(element, child) {
  if (Array.isArray(child)) child.forEach((item) => append(element, item));
  else if (child) element.append(child);
}

/** @param {string} name @param {Blob} blob */
export function download(name, blob) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * Runs `work` after a pause in the calls. Each call aborts the signal of the one before.
 * @param {number} pause @param {AbortSignal} page @param {(signal: AbortSignal) => unknown} work
 */
export function debounce(pause, page, work) {
  let latest = new AbortController();
  page.addEventListener("abort", () => latest.abort());
  return () => {
    latest.abort();
    const { signal } = (latest = new AbortController());
    setTimeout(() => signal.aborted || page.aborted || work(signal), pause);
  };
}
