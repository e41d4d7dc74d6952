// The lineage, drawn where Graphviz has placed it.

import { byId, svg } from './dom.js';
import { duration, nodeTone, targetOf, words } from './format.js';

const PIXELS_PER_INCH = 72;
const MARGIN = { x: 28, y: 60 };
const SCALES = { least: 0.04, greatestFit: 1.2, greatest: 2.5, readable: 0.6, ample: 0.8 };
const TEXT_LEFT = 42;

// Outlines in a square of 16.
const ICONS = {
	DYNAMIC_TABLE: 'M13.5 6.5A5.7 5.7 0 0 0 3 5M2.5 9.5A5.7 5.7 0 0 0 13 11M2.5 1.8V5.3H6M13.5 14.2V10.7H10',
	STREAM: 'M1 4.5q1.75-2 3.5 0t3.5 0 3.5 0 3.5 0M1 8q1.75-2 3.5 0t3.5 0 3.5 0 3.5 0M1 11.5q1.75-2 3.5 0t3.5 0 3.5 0 3.5 0',
	TASK: 'M8 1.5a6.5 6.5 0 1 0 0 13a6.5 6.5 0 1 0 0-13M8 4.5V8l2.5 1.5',
	PIPE: 'M1 8h9M7 4.5L10.5 8L7 11.5M10.5 2h4v12h-4',
	TABLE: 'M2 2.5h12v11H2zM2 6.2h12M2 9.8h12M6.5 6.2v7.3',
};

const view = { x: 0, y: 0, scale: 1, isFitted: true };
let layout = { width: 1, height: 1, boxes: new Map(), edges: [] };
let shown = { nodes: [], selected: null, busy: new Set() };
const elements = new Map();

// Graphviz's "plain" format, in pixels from the top left.
function parseLayout(text) {
	const lines = text.split('\n').map((line) => line.split(' '));
	const pixels = (inches) => Number(inches) * PIXELS_PER_INCH;
	const result = { width: pixels(lines[0][2]), height: pixels(lines[0][3]), boxes: new Map(), edges: [] };

	for (const [kind, id, ...rest] of lines) {
		if (kind === 'node') {
			const [x, y, width, height] = rest.map(pixels);

			result.boxes.set(id, { x: x - width / 2, y: result.height - y - height / 2, width, height });
		} else if (kind === 'edge') {
			const points = rest.slice(2, 2 + 2 * Number(rest[1])).map(pixels).map((n, i) => (i % 2 ? result.height - n : n));

			result.edges.push({ from: id, to: rest[0], path: `M${points.slice(0, 2)}C${points.slice(2)}` });
		}
	}
	return result;
}

function applyView() {
	byId('drawing').setAttribute('transform', `translate(${view.x} ${view.y}) scale(${view.scale})`);
	byId('graph').classList.toggle('far', view.scale < 0.45);
}

function centerOn(x, y, scale) {
	const { width, height } = byId('graph').getBoundingClientRect();

	Object.assign(view, { x: width / 2 - x * scale, y: height / 2 - y * scale, scale });
	applyView();
}

function scaleToFit(candidate) {
	const { width, height } = byId('graph').getBoundingClientRect();

	return Math.min((width - 2 * MARGIN.x) / candidate.width, (height - 2 * MARGIN.y) / candidate.height, SCALES.greatestFit);
}

function fit() {
	view.isFitted = true;
	centerOn(layout.width / 2, layout.height / 2, Math.max(scaleToFit(layout), SCALES.least));
}

// The point of the canvas at x and y stays where it is.
function zoom(factor, x = byId('graph').clientWidth / 2, y = byId('graph').clientHeight / 2) {
	const scale = Math.min(Math.max(view.scale * factor, SCALES.least), SCALES.greatest);
	const ratio = scale / view.scale;

	Object.assign(view, { x: x - (x - view.x) * ratio, y: y - (y - view.y) * ratio, scale, isFitted: false });
	applyView();
}

// Bring a node into view, unless it can be read where it is.
export function reveal(id) {
	const box = layout.boxes.get(id);

	if (!box) {
		return;
	}
	const { clientWidth, clientHeight } = byId('graph');
	const [left, top] = [view.x + box.x * view.scale, view.y + box.y * view.scale];
	const isInside = left >= 0 && top >= 0 && left + box.width * view.scale <= clientWidth && top + box.height * view.scale <= clientHeight;

	if (!isInside || view.scale < SCALES.readable) {
		view.isFitted = false;
		centerOn(box.x + box.width / 2, box.y + box.height / 2, Math.max(view.scale, 0.8));
	}
}

const ruler = document.createElement('canvas').getContext('2d');

function setText(element, text, font, room) {
	const characters = [...text];
	let fitted = text;

	ruler.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
	while (characters.length > 1 && ruler.measureText(fitted).width > room) {
		characters.pop();
		fitted = `${characters.join('')}…`;
	}
	if (element.textContent !== fitted) {
		element.textContent = fitted;
	}
}

function caption(node) {
	if (node.kind !== 'DYNAMIC_TABLE' || node.current_lag_seconds === null) {
		return [words(node.kind), node.state !== 'OK' && words(node.state)].filter(Boolean).join(' · ');
	}
	const lag = duration(node.current_lag_seconds);

	if (node.state !== 'OK') {
		return `${words(node.state)} · ${lag} old`;
	}
	return node.effective_lag_seconds === null ? `${lag} old · ${targetOf(node)}` : `${lag} of ${duration(node.effective_lag_seconds)}`;
}

function createNode(node, box) {
	return svg('a', { href: `#pipeline/${node.id}`, 'data-id': node.id }, svg('title'),
		svg('g', { transform: `translate(${box.x} ${box.y})` },
			svg('rect', { class: 'card', width: box.width, height: box.height, rx: 10 }),
			svg('rect', { class: 'chip', x: 8, y: box.height / 2 - 14, width: 28, height: 28, rx: 7 }),
			svg('path', { class: 'icon', d: ICONS[node.kind] || ICONS.TABLE, transform: `translate(14 ${box.height / 2 - 8})` }),
			svg('text', { class: 'name', x: TEXT_LEFT + 2, y: box.height / 2 - 3 }),
			svg('text', { class: 'caption', x: TEXT_LEFT + 2, y: box.height / 2 + 14 })));
}

// A node with all that it comes from and all that it feeds.
function relativesOf(id) {
	const reach = (near, far) => {
		const found = new Set([id]);

		for (const each of found) {
			layout.edges.filter((edge) => edge[near] === each).forEach((edge) => found.add(edge[far]));
		}
		return [...found];
	};

	return new Set([...reach('from', 'to'), ...reach('to', 'from')]);
}

function searchMatches() {
	const wanted = byId('search').value.toLowerCase();

	return wanted ? shown.nodes.filter((node) => node.object.toLowerCase().includes(wanted)).map((node) => node.id) : null;
}

function paint() {
	const matches = searchMatches();
	const focus = matches ? new Set(matches) : layout.boxes.has(shown.selected) && relativesOf(shown.selected);
	const isFaded = (id) => focus && !focus.has(id);
	const hasSchemas = new Set(shown.nodes.map((node) => node.schema_name)).size > 1;

	for (const node of shown.nodes.filter((each) => elements.has(each.id))) {
		const element = elements.get(node.id);
		const room = layout.boxes.get(node.id).width - TEXT_LEFT - 10;
		const marks = [isFaded(node.id) && 'faded', node.id === shown.selected && 'selected', shown.busy.has(node.id) && 'refreshing'];

		element.setAttribute('class', ['node', nodeTone(node), ...marks].filter(Boolean).join(' '));
		element.dataset.state = node.state || '';
		element.querySelector('title').textContent = `${node.object}\n${node.summary}`;
		setText(element.querySelector('.name'), hasSchemas ? `${node.schema_name}.${node.name}` : node.name, '600 13px', room);
		setText(element.querySelector('.caption'), caption(node), '11.5px', room);
	}
	layout.edges.forEach((edge) => edge.element.classList.toggle('faded', isFaded(edge.from) || isFaded(edge.to)));
}

function outline(ids, edges) {
	return [...ids, ...edges.map((edge) => `${edge.from}>${edge.to}`)].sort().join();
}

export function isLaidOut(graph) {
	return outline(graph.nodes.map((node) => node.id), graph.edges) === outline(elements.keys(), layout.edges);
}

// Data flows to the right, unless that is small and flowing down is clearly larger.
export function setLayout(graph, rightwards, downwards) {
	const [right, down] = [rightwards, downwards].map(parseLayout);

	layout = scaleToFit(right) < SCALES.ample && scaleToFit(down) > 1.15 * scaleToFit(right) ? down : right;
	elements.clear();
	for (const node of graph.nodes.filter((each) => layout.boxes.has(each.id))) {
		elements.set(node.id, createNode(node, layout.boxes.get(node.id)));
	}
	for (const edge of layout.edges) {
		edge.element = svg('path', { class: 'edge', d: edge.path, 'marker-end': 'url(#arrow)' });
	}
	byId('drawing').replaceChildren(...layout.edges.map((edge) => edge.element), ...elements.values());
	if (view.isFitted) {
		fit();
	}
}

export function showNodes(nodes, selected, busy) {
	shown = { nodes, selected, busy };
	paint();
}

// A drag pans, and a click on the background lets go of the selection.
function followPointer(canvas) {
	let hasDragged = false;

	canvas.addEventListener('pointerdown', (down) => {
		const start = { x: view.x - down.clientX, y: view.y - down.clientY };
		const move = (event) => {
			hasDragged = hasDragged || Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > 4;
			if (hasDragged) {
				Object.assign(view, { x: start.x + event.clientX, y: start.y + event.clientY, isFitted: false });
				applyView();
			}
		};
		const ending = new AbortController();

		hasDragged = false;
		window.addEventListener('pointermove', move, { signal: ending.signal });
		['pointerup', 'pointercancel'].forEach((type) => window.addEventListener(type, () => ending.abort(), { signal: ending.signal }));
	});
	canvas.addEventListener('dragstart', (event) => event.preventDefault());
	canvas.addEventListener('click', (event) => {
		if (hasDragged) {
			event.preventDefault();
		} else if (event.target === canvas) {
			location.hash = 'pipeline';
		}
		hasDragged = false;
	});
}

export function startGraph() {
	const canvas = byId('graph');

	followPointer(canvas);
	canvas.addEventListener('wheel', (event) => {
		const { left, top } = canvas.getBoundingClientRect();

		event.preventDefault();
		zoom(2 ** (-event.deltaY / 400), event.clientX - left, event.clientY - top);
	}, { passive: false });
	byId('zoom-in').addEventListener('click', () => zoom(1.4));
	byId('zoom-out').addEventListener('click', () => zoom(1 / 1.4));
	byId('fit').addEventListener('click', fit);
	byId('search').addEventListener('input', paint);
	byId('search').addEventListener('keydown', (event) => {
		const [first] = searchMatches() || [];

		if (event.key === 'Enter' && first) {
			event.target.value = '';
			location.hash = `pipeline/${first}`;
			paint();
		}
	});
	new ResizeObserver(() => view.isFitted && fit()).observe(byId('canvas'));
}
