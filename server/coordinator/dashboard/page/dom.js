// Users' text only ever becomes text nodes and attribute values.

export function element(tag, attributes, ...children) {
  const node = ['svg', 'polyline'].includes(tag) ?
      document.createElementNS('http://www.w3.org/2000/svg', tag) :
      document.createElement(tag);
  for (const [name, value] of Object.entries(attributes))
    node.setAttribute(name, value);
  node.append(...children.flat().filter(child => child || child === 0));
  return node;
}

// Leaves what has not changed in place, so that a selection or a scroll
// position lasts.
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
