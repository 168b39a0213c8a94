// Build elements, and bring those on screen up to date. Text only ever becomes a text node.

const SVG = "http://www.w3.org/2000/svg";
const EVENTS = [
  "onclick", "onsubmit", "onchange", "oninput", "onkeydown",
  "onpointerdown", "onpointerup", "onpointermove", "onpointerleave",
];
// A refresh must not fold what the user has unfolded, or free a control whose action is under way.
const USERS_OWN = new Set(["open", "aria-busy"]);

/** h("a.quiet", { href }, "text", child, [children]). Null and false are left out. */
export function h(selector, ...rest) {
  return build((tag) => document.createElement(tag), selector, rest);
}

export function svg(selector, ...rest) {
  return build((tag) => document.createElementNS(SVG, tag), selector, rest);
}

function build(create, selector, rest) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (EVENTS.includes(name)) element[name] = value;
    else if (name === "class") classes.push(value);
    else if (isShown(value)) element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.some(Boolean)) element.setAttribute("class", classes.filter(Boolean).join(" "));
  element.append(...nodesOf(rest));
  return element;
}

const isShown = (value) => value !== null && value !== undefined && value !== false;

function nodesOf(children) {
  const shown = [children].flat(Infinity).filter((child) => isShown(child) && child !== "");
  return shown.map((child) => (child instanceof Node ? child : new Text(child)));
}

/**
 * Make `parent` hold `children`, changing as little as it can, so that focus, a selection and a
 * half-written comment outlast a refresh. A `data-key` keeps an element's identity in a list.
 */
export function update(parent, ...children) {
  const spare = new Map();
  for (const old of parent.childNodes) {
    if (!spare.has(identity(old))) spare.set(identity(old), []);
    spare.get(identity(old)).push(old);
  }
  const wanted = nodesOf(children).map((fresh) => {
    const old = spare.get(identity(fresh))?.shift();
    return old ? patch(old, fresh) : fresh;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  const focused = document.activeElement;
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true }); // it was moved
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function patch(old, fresh) {
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (USERS_OWN.has(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  for (const name of EVENTS) old[name] = fresh[name];
  update(old, [...fresh.childNodes]);
  return old;
}
