// The pieces that the panel and the pages share.

import { html, svg } from './dom.js';
import { toneOf, words } from './format.js';

export function badge(keyword, tone = toneOf(keyword), label = words(keyword)) {
	return keyword && html('span', { class: `badge ${tone}` }, label);
}

export function link(id, label) {
	return html('a', { href: `#pipeline/${id}` }, label);
}

export function section(title, ...content) {
	return html('section', {}, html('h3', {}, title), content);
}

export function note(text) {
	return html('p', { class: 'note' }, text);
}

export function code(text) {
	return html('pre', {}, text);
}

export function meter(share, tone = 'busy') {
	return svg('svg', { class: `meter ${tone}` },
		svg('rect', { width: '100%', height: '100%', rx: 3 }),
		svg('rect', { class: 'level', width: `${100 * Math.min(share || 0, 1)}%`, height: '100%', rx: 3 }));
}

// Pairs of a label and a value.  Those without a value are left out.
export function facts(pairs) {
	return html('dl', {}, pairs.filter(([, value]) => value).map(([label, value]) => [html('dt', {}, label), html('dd', {}, value)]));
}

export function tiles(pairs) {
	return html('div', { class: 'tiles' }, pairs.map(([label, value]) => html('div', {}, html('b', {}, value), label)));
}

// A column is a heading, a function from a row to its cell, and perhaps a class.
export function table(rows, columns, whenEmpty) {
	if (rows.length === 0) {
		return note(whenEmpty);
	}
	return html('div', { class: 'table' }, html('table', {},
		html('thead', {}, html('tr', {}, columns.map(([heading, , kind = '']) => html('th', { class: kind }, heading)))),
		html('tbody', {}, rows.map((row) => html('tr', {},
			columns.map(([, cell, kind = '']) => html('td', { class: kind }, cell(row))))))));
}
