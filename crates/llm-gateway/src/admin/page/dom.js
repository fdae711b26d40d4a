// @ts-check
// Builds elements, and brings the page up to date without taking away the reader's focus, selection or scroll.

/**
 * Strings become text nodes, so no name from the configuration is ever read as markup.
 * @param {string} tag @param {Record<string, string | number>} attributes @param {(Node | string)[]} children
 */
function make(tag, attributes, ...children) {
  const element = ["svg", "rect", "polyline"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children.filter((child) => child !== ""));
  return element;
}

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {Node} node */
function isSelected(node) {
  const selection = getSelection();
  return selection !== null && !selection.isCollapsed && selection.containsNode(node, true);
}

/**
 * Pairs each node with its name among its siblings: its `data-key`, or else its tag and how many of those came before.
 * @param {Node[]} siblings @returns {[string, Node][]}
 */
function named(siblings) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  return siblings.map((node) => {
    const name = (node instanceof Element && node.getAttribute("data-key")) || node.nodeName;
    seen.set(name, (seen.get(name) ?? 0) + 1);
    return [`${name} ${seen.get(name)}`, node];
  });
}

/**
 * Makes the children of `parent` look like `fresh`, and keeps every node that is still wanted.
 * Selected text stays as it is until the selection ends.
 * @param {Element} parent @param {Node[]} fresh
 */
function update(parent, fresh) {
  const old = new Map(named([...parent.childNodes]));
  const wanted = named(fresh).map(([name, node]) => {
    const kept = old.get(name);
    old.delete(name);
    return kept ? updateNode(kept, node) : node;
  });
  const unwanted = new Set(old.values());
  for (const node of unwanted) if (!isSelected(node)) parent.removeChild(node);

  let cursor = parent.firstChild;
  const isInUse = (/** @type {Node} */ node) => node.contains(document.activeElement) || isSelected(node);
  for (const node of wanted) {
    // A node loses its focus and selection when it is moved, so the others move around it.
    if (node.parentNode === parent && isInUse(node)) {
      const isAhead = cursor && (cursor === node || cursor.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING);
      if (isAhead) cursor = node.nextSibling;
    } else if (node === cursor) {
      cursor = node.nextSibling;
    } else {
      parent.insertBefore(node, cursor);
    }
  }
}

/** @param {Node} kept @param {Node} fresh */
function updateNode(kept, fresh) {
  if (kept.isEqualNode(fresh)) return kept;
  if (kept instanceof Element && fresh instanceof Element) {
    for (const name of kept.getAttributeNames()) if (!fresh.hasAttribute(name)) kept.removeAttribute(name);
    for (const { name, value } of fresh.attributes) if (kept.getAttribute(name) !== value) kept.setAttribute(name, value);
    update(kept, [...fresh.childNodes]);
  } else if (!isSelected(kept)) {
    kept.nodeValue = fresh.nodeValue;
  }
  return kept;
}
