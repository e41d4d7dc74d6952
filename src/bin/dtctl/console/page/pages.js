// The pages that are lists.  Each names the path of its data, if it needs any
// beside the pipeline's.

import { html } from './dom.js';
import { between, count, duration, nodeTone, targetOf, time, toneOf, words } from './format.js';
import { badge, link, meter, note, section, table } from './widgets.js';

const URGENCY = ['error', 'warning'];

function qualified(row) {
	return `${row.schema_name}.${row.name}`;
}

function objects({ graph, problems }) {
	const rank = (node) => (URGENCY.includes(nodeTone(node)) ? URGENCY.indexOf(nodeTone(node)) : URGENCY.length);

	return section('Dynamic tables, streams, tasks and pipes', table(graph.nodes.filter((node) => node.state).sort((a, b) => rank(a) - rank(b)), [
		['Name', (node) => link(node.id, node.object), 'wraps'],
		['Kind', (node) => words(node.kind)],
		['State', (node) => badge(node.state, nodeTone(node))],
		['Lag', (node) => duration(node.current_lag_seconds), 'number'],
		['', (node) => node.effective_lag_seconds && meter(node.current_lag_seconds / node.effective_lag_seconds, nodeTone(node)), 'gauge'],
		['Target', targetOf],
		['Problems', (node) => problems.filter((each) => each.node_id === node.id).map((each) => note(each.message)), 'wraps'],
	], 'This role sees none.'));
}

function taskStates(run) {
	return html('div', { class: 'links' }, Object.entries(run.tasks).map(([name, state]) => html('span', { title: words(state) },
		badge(state, toneOf(state), state === 'SUCCEEDED' ? name : `${name}: ${words(state).toLowerCase()}`))));
}

function tasks(pipeline, data) {
	return [
		section('Tasks', table(data.tasks, [
			['Name', (task) => link(task.id, qualified(task)), 'wraps'],
			['State', (task) => badge(task.state)],
			['Runs', (task) => task.schedule || (task.after.length > 0 ? `after ${task.after.join(', ')}` : task.condition), 'wraps'],
			['Next', (task) => time(task.next_scheduled_time)],
			['Warehouse', (task) => task.warehouse],
		], 'This role sees no tasks.')),
		section('Latest runs of graphs', table(data.runs, [
			['Run', (run) => String(run.graph_run_id), 'number'],
			['Root', qualified, 'wraps'],
			['State', (run) => badge(run.state)],
			['Scheduled', (run) => time(run.scheduled_time)],
			['Took', (run) => between(run.query_start_time, run.completed_time), 'number'],
			['Tasks', taskStates],
			['First error', (run) => run.first_error_message || run.first_error_code, 'wraps'],
		], 'None is on record.')),
	];
}

function warehouses(pipeline, data) {
	const busiest = Math.max(...data.usage.map((use) => use.busy_seconds));

	return [
		section('Warehouses', table(data.warehouses, [
			['Name', (each) => each.name, 'wraps'],
			['State', (each) => [badge(each.state), each.state_reason && note(each.state_reason)]],
			['Running', (each) => `${each.running} of ${each.max_workers}`, 'number'],
			['', (each) => meter(each.running / each.max_workers), 'gauge'],
			['Queued', (each) => count(each.queued), 'number'],
			['Settings', (each) => Object.entries(each.settings).map(([name, value]) => `${name} = ${value}`).join(', '), 'wraps'],
		])),
		section('Use', table(data.usage, [
			['Name', qualified, 'wraps'],
			['Kind', (use) => words(use.kind)],
			['Warehouse', (use) => use.warehouse],
			['Runs', (use) => count(use.runs), 'number'],
			['Busy', (use) => duration(use.busy_seconds), 'number'],
			['', (use) => meter(use.busy_seconds / busiest), 'gauge'],
			['CPU', (use) => duration(use.cpu_seconds), 'number'],
			['Queued', (use) => duration(use.queued_seconds), 'number'],
			['Since', (use) => time(use.since)],
		], 'Nothing has run since the scheduler started.')),
	];
}

function ingestion(pipeline, data) {
	const pipeOf = (row) => `${row.schema_name}.${row.pipe}`;
	const loads = [
		['Inserted', (each) => count(each.rows_inserted), 'number'],
		['Rejected', (each) => count(each.rows_rejected), 'number'],
		['Last append', (each) => time(each.last_append_time)],
	];

	return [
		section('Pipes', table(data.pipes, [
			['Name', (pipe) => link(`p${pipe.id}`, qualified(pipe)), 'wraps'],
			['Target', (pipe) => pipe.target, 'wraps'],
			['On error', (pipe) => pipe.on_error],
			['Dead letters', (pipe) => pipe.dead_letters > 0 && badge('WARNING', 'warning', count(pipe.dead_letters))],
			...loads,
		], 'This role sees no pipes.')),
		section('Channels', table(data.channels, [
			['Name', (channel) => channel.name, 'wraps'],
			['Pipe', pipeOf, 'wraps'],
			['Epoch', (channel) => String(channel.epoch), 'number'],
			['Offset token', (channel) => channel.offset_token, 'wraps'],
			...loads,
		], 'None has been opened.')),
		section('Latest dead letters', table(data.dead_letters, [
			['Rejected', (letter) => time(letter.reject_time)],
			['Pipe', pipeOf, 'wraps'],
			['Channel', (letter) => letter.channel, 'wraps'],
			['Row', (letter) => letter.row_text, 'wraps code'],
			['Why', (letter) => letter.message, 'wraps'],
		], 'This role sees none.')),
	];
}

export const PAGES = new Map([
	['objects', { draw: objects, path: null }],
	['tasks', { draw: tasks, path: 'api/tasks' }],
	['warehouses', { draw: warehouses, path: 'api/warehouses' }],
	['ingestion', { draw: ingestion, path: 'api/ingestion' }],
]);
