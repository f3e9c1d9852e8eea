// Views describe what they want, and `patch` changes only what differs. Elements outlive a
// refresh, and with them focus, typed text and scroll positions. A string is only ever text.

/**
 * Attributes, but for `key` (tells siblings apart), `style` (CSS properties), `on...` (handlers)
 * and `model` (what a custom element shows).
 * @typedef {Record<string, unknown>} Props
 * @typedef {{ tag: string, props: Props, children: Child[] }} Shape
 * @typedef {Shape | string | null | undefined | false} Child
 */

const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = new Set(["svg", "g", "path", "line", "circle", "rect", "text", "clipPath"]);

/** @type {WeakMap<Node, { key: string, props: Props }>} */
const drawn = new WeakMap();

/**
 * @param {string} selector A tag and its classes, such as `p.note`.
 * @param {Props} props
 * @param {(Child | Child[])[]} children
 * @returns {Shape}
 */
export function h(selector, props = {}, ...children) {
  const [tag = "", ...classes] = selector.split(".");
  const names = [...classes, props.class].filter(Boolean).join(" ");
  return { tag, props: { ...props, class: names || null }, children: children.flat() };
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function patch(parent, children) {
  const focused = document.activeElement;
  patchChildren(parent, children);
  // A row that changes its place in a list loses the focus on the way.
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
function patchChildren(parent, children) {
  const old = new Map([...parent.childNodes].map((node) => [drawn.get(node)?.key, node]));
  const nodes = children.flatMap((child, index) => {
    if (!child) return [];
    const key = typeof child === "string" ? `${index}` : keyOf(child, index);
    const node = old.get(key) ?? create(child);
    old.delete(key);
    update(node, key, child);
    return [node];
  });
  for (const node of old.values()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {Shape} shape
 * @param {number} index
 */
function keyOf({ tag, props }, index) {
  return props.key === undefined ? `${tag} at ${index}` : `${tag} called ${props.key}`;
}

/** @param {Shape | string} child */
function create(child) {
  if (typeof child === "string") return document.createTextNode(child);
  const { tag } = child;
  return SVG_TAGS.has(tag) ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

/**
 * @param {Node} node
 * @param {string} key
 * @param {Shape | string} child
 */
function update(node, key, child) {
  if (typeof child === "string") {
    if (node.nodeValue !== child) node.nodeValue = child;
    drawn.set(node, { key, props: {} });
    return;
  }
  const element = /** @type {HTMLElement} */ (node);
  const before = drawn.get(node)?.props ?? {};
  for (const name of Object.keys({ ...before, ...child.props })) {
    if (before[name] !== child.props[name]) set(element, name, child.props[name]);
  }
  drawn.set(node, { key, props: child.props });
  const isCustom = child.tag.includes("-");
  if (!isCustom) patchChildren(element, child.children);
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {unknown} value
 */
function set(element, name, value) {
  if (name === "key") return;
  if (name.startsWith("on") || name === "model") {
    Reflect.set(element, name, value);
  } else if (name === "style") {
    // The Content-Security-Policy forbids the attribute, but not this.
    const properties = Object.entries(value ?? {}).map((pair) => pair.join(":"));
    element.style.cssText = properties.join(";");
  } else if (value === null || value === undefined) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, String(value));
  }
}
