// Poll the server, and show what the address after # asks for.

import { byId, html, render } from './dom.js';
import { counted, time, toneOf } from './format.js';
import { isLaidOut, reveal, setLayout, showNodes, startGraph } from './graph.js';
import { PAGES } from './pages.js';
import { detailsPath, nodePanel, overview } from './panel.js';
import { note } from './widgets.js';

const POLL_MS = 1500;
const LAYOUT_RETRY_MS = 60000;

let pipeline = null;
let heardAt = null;
let layoutFailedAt = 0;

// What the page or the selected node needs beside the pipeline.
let extra = { path: null, data: null };

async function get(path) {
	const response = await fetch(path).catch(() => {
		throw Object.assign(new Error('dtctl serve does not answer.'), { heading: 'The console is unreachable' });
	});

	if (!response.ok) {
		throw Object.assign(new Error(await response.text()),
			{ status: response.status, heading: response.status === 503 ? 'The database is unreachable' : 'The pipeline cannot be read' });
	}
	return response;
}

function place() {
	const [name, id] = location.hash.slice(1).split('/');
	const page = PAGES.get(name);
	const node = !page && pipeline && pipeline.graph.nodes.find((each) => each.id === id);

	return { name: page ? name : 'pipeline', page, node, path: page ? page.path : node && detailsPath(node) };
}

function setVerdict(tone, text) {
	byId('verdict').className = `badge ${tone}`;
	render(byId('verdict'), text);
}

function draw() {
	const { name, page, node, path } = place();
	const data = path && path === extra.path ? extra.data : null;

	document.querySelectorAll('nav a').forEach((tab) => tab.classList.toggle('current', tab.hash === `#${name}`));
	byId('pipeline').hidden = Boolean(page);
	byId('page').hidden = !page;
	if (!pipeline) {
		return;
	}
	if (page) {
		render(byId('page'), data instanceof Error ? note(`This cannot be read: ${data.message}`) : (data || !path) && page.draw(pipeline, data));
	} else {
		showNodes(pipeline.graph.nodes, node && node.id, new Set(pipeline.refreshing.map((refresh) => refresh.id)));
		render(byId('panel'), node ? nodePanel(node, pipeline, data) : overview(pipeline));
	}
}

async function loadExtra() {
	const { path } = place();

	if (path) {
		const data = await get(path).then((response) => response.json()).catch((error) => error);

		if (path === place().path) {
			extra = { path, data };
		}
	}
}

function sayInPlaceOfGraph(text) {
	byId('no-graph').hidden = !text;
	render(byId('no-graph'), text);
}

// The choice of a layout needs the canvas to be showing.
async function loadLayout() {
	if (place().page) {
		return;
	}
	if (!isLaidOut(pipeline.graph)) {
		if (Date.now() - layoutFailedAt < LAYOUT_RETRY_MS) {
			return;
		}
		try {
			setLayout(pipeline.graph, await (await get('api/layout')).text(), await (await get('api/layout/down')).text());
		} catch (error) {
			layoutFailedAt = error.status === 500 ? Date.now() : 0;
			sayInPlaceOfGraph(error.message);
			return;
		}
		reveal(place().node && place().node.id);
	}
	sayInPlaceOfGraph(pipeline.graph.nodes.length === 0 && 'This role sees no dynamic tables, streams, tasks or pipes.');
}

function showContact() {
	const serious = pipeline.problems.filter((problem) => problem.severity !== 'INFO');

	heardAt = Date.now();
	document.title = `${serious.length > 0 ? `(${serious.length}) ` : ''}${pipeline.database} · dynamic_tables`;
	document.body.classList.remove('stale');
	byId('outage').hidden = true;
	render(byId('identity'), html('b', {}, pipeline.database), ` as ${pipeline.role}`);
	setVerdict(serious.length > 0 ? toneOf(serious[0].severity) : 'good', serious.length > 0 ? counted(serious.length, 'problem') : 'All is well');
}

function showOutage(error) {
	document.title = 'Unreachable · dynamic_tables';
	document.body.classList.add('stale');
	byId('outage').hidden = false;
	render(byId('outage'), html('b', {}, `${error.heading || 'The page has failed'}. `), error.message,
		note(`Trying again.${heardAt ? ` What is shown is from ${time(heardAt)}.` : ''}`));
	setVerdict('error', 'No contact');
}

async function poll() {
	try {
		if (!document.hidden || !pipeline) {
			pipeline = await (await get('api/pipeline')).json();
			await Promise.all([loadLayout(), loadExtra()]);
			showContact();
			draw();
		}
	} catch (error) {
		showOutage(error);
	}
	setTimeout(poll, POLL_MS);
}

async function navigate() {
	draw();
	byId('panel').scrollTop = 0;
	reveal(place().node && place().node.id);
	await Promise.all([pipeline && loadLayout(), loadExtra()]);
	draw();
}

function startTheme() {
	const system = matchMedia('(prefers-color-scheme: dark)');
	const apply = () => {
		document.documentElement.dataset.theme = localStorage.getItem('theme') || (system.matches ? 'dark' : 'light');
	};

	system.addEventListener('change', apply);
	byId('theme').addEventListener('click', () => {
		localStorage.setItem('theme', document.documentElement.dataset.theme === 'dark' ? 'light' : 'dark');
		apply();
	});
	apply();
}

startTheme();
startGraph();
window.addEventListener('hashchange', navigate);
draw();
poll();
