// Makes a part of the page equal to a newer copy while keeping its nodes, and with them focus, scrolling and typing.

const idOf = (node) => node.getAttribute?.("id") ?? null;
const alike = (a, b) => a.nodeName === b.nodeName && idOf(a) === idOf(b);
const edited = (input) => input.value !== input.defaultValue;
// A field that is being edited keeps its label's hidden record of what it showed, too.
const beingEdited = (node) => node.localName === "label" && [...node.querySelectorAll("input")].some(edited);

export function morph(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  if (node.hasAttribute("data-local") || beingEdited(node) || node.isEqualNode(fresh)) return;
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  // Once typed in, even if put back as it was, a field no longer follows its attribute.
  if (node.localName === "input" && edited(node)) node.value = node.defaultValue;

  const unused = new Set(node.childNodes);
  const pairs = [...fresh.childNodes].map((child) => {
    for (const old of unused) if (alike(old, child) && unused.delete(old)) return [old, child];
    return [null, child];
  });
  for (const old of unused) old.remove();
  let place = node.firstChild;
  for (const [old, child] of pairs) {
    const next = old ?? child;
    // Moving a node drops its focus, so the others move around that one.
    if (next === place || (old && old.contains(document.activeElement))) place = next.nextSibling;
    else node.insertBefore(next, place);
    if (old) morph(old, child);
  }
}
