// Creates a DOM element. Text from users only becomes text nodes and attribute
// values, and is never parsed as HTML.

export function element(tag, attributes, ...children) {
  const node = ['svg', 'polyline'].includes(tag) ?
      document.createElementNS('http://www.w3.org/2000/svg', tag) :
      document.createElement(tag);
  for (const [name, value] of Object.entries(attributes))
    node.setAttribute(name, value);
  node.append(...children.flat().filter(child => child || child === 0));
  return node;
}

// Replaces the children of the element `id`. Unchanged nodes stay in place,
// which preserves the text selection and the scroll position.
export function show(id, ...nodes) {
  patch(document.getElementById(id), nodes.filter(Boolean));
}

function patch(parent, nodes) {
  const old = [...parent.childNodes];
  nodes.forEach((node, i) => {
    if (!old[i]) {
      parent.append(node);
    } else if (old[i].cloneNode().isEqualNode(node.cloneNode())) {
      patch(old[i], [...node.childNodes]);
    } else {
      old[i].replaceWith(node);
    }
  });
  for (const node of old.slice(nodes.length)) node.remove();
}

export function link(place, current, attributes, ...children) {
  return element(
      'a', {
        href: '#' + new URLSearchParams(place),
        'aria-current': current,
        ...attributes
      },
      ...children);
}
