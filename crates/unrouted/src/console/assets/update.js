// Makes the page equal to a newer version of itself, and changes only what differs. An element that
// stays keeps its focus, its scroll position and what the user has typed into it.
//
// The server marks what needs care:
//   data-key      tells an item of a list from its neighbours, so that no row becomes another
//   data-kept     stays as it was loaded
//   data-version  a drawing, which is replaced as a whole when its version changes

/** The user or a script sets these, and the server does not know. */
const OWN_ATTRIBUTES = ["open", "style"];

/**
 * Whether one node can be updated into the other.
 * @param {Node} old
 * @param {Node} fresh
 */
function isSameThing(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return false;
  if (!(old instanceof Element && fresh instanceof Element)) return true;
  const marks = ["id", "data-key", "name", ...(old.hasAttribute("id") ? [] : ["class"])];
  return marks.every((mark) => old.getAttribute(mark) === fresh.getAttribute(mark));
}

/**
 * Whether the user would lose something if this node were made anew.
 * @param {Node} node
 */
function hasState(node) {
  const withState = "[id], form, input, details";
  return node instanceof Element && (node.matches(withState) || node.querySelector(withState));
}

/**
 * The first node from `start` on that can become `fresh`. The nodes before it will be removed, so
 * the search does not pass one that has state and is still needed.
 * @param {ChildNode | null} start
 * @param {Node} fresh
 * @param {Node[]} freshSiblings
 */
function findOld(start, fresh, freshSiblings) {
  for (let old = start; old !== null; old = old.nextSibling) {
    const candidate = old;
    if (isSameThing(candidate, fresh)) return candidate;
    const isNeeded = (/** @type {Node} */ later) => isSameThing(candidate, later);
    if (hasState(candidate) && freshSiblings.some(isNeeded)) return null;
  }
  return null;
}

/**
 * Removes `start` and its later siblings, up to `end`.
 * @param {ChildNode | null} start
 * @param {ChildNode | null} end
 */
function removeUpTo(start, end) {
  for (let node = start; node !== null && node !== end; ) {
    const next = node.nextSibling;
    node.remove();
    node = next;
  }
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
export function updateChildren(old, fresh) {
  const waiting = [...fresh.childNodes];
  let position = old.firstChild;
  for (let child = waiting.shift(); child !== undefined; child = waiting.shift()) {
    const match = findOld(position, child, waiting);
    if (match === null) {
      old.insertBefore(child, position);
    } else {
      removeUpTo(position, match);
      update(match, child);
      position = match.nextSibling;
    }
  }
  removeUpTo(position, null);
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function updateAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (OWN_ATTRIBUTES.includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function update(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-kept")) return;
  const version = old.getAttribute("data-version");
  updateAttributes(old, fresh);
  if (version === null) updateChildren(old, fresh);
  else if (version !== fresh.getAttribute("data-version")) old.replaceChildren(...fresh.childNodes);
}
