// Build elements.  Whatever comes from the database enters the page through
// these, as a text node or an attribute's value, and so is never markup.

const SVG = 'http://www.w3.org/2000/svg';

function fill(element, attributes, children) {
	for (const [name, value] of Object.entries(attributes)) {
		if (name.startsWith('on')) {
			element.addEventListener(name.slice(2), value);
		} else {
			element.setAttribute(name, value);
		}
	}
	element.append(...children.flat(Infinity).filter((child) => child !== null && child !== undefined && child !== false));
	return element;
}

export function html(tag, attributes = {}, ...children) {
	return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
	return fill(document.createElementNS(SVG, tag), attributes, children);
}

export function byId(id) {
	return document.getElementById(id);
}

function matches(old, fresh) {
	return old.nodeName === fresh.nodeName && old.nodeType === Node.ELEMENT_NODE && old.cloneNode().isEqualNode(fresh.cloneNode());
}

// Replace only what differs, so that a selection or a scroll position outlasts a poll.
export function render(container, ...children) {
	const wanted = [...html('div', {}, children).childNodes];

	wanted.forEach((fresh, i) => {
		const old = container.childNodes[i];

		if (!old) {
			container.append(fresh);
		} else if (matches(old, fresh)) {
			render(old, [...fresh.childNodes]);
		} else if (!old.isEqualNode(fresh)) {
			old.replaceWith(fresh);
		}
	});
	while (container.childNodes.length > wanted.length) {
		container.lastChild.remove();
	}
}
