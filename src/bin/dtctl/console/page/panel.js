// The panel beside the graph: the whole pipeline, or the selected node.

import { lagChart } from './chart.js';
import { html } from './dom.js';
import { between, count, counted, duration, nodeTone, size, targetOf, time, toneOf, words } from './format.js';
import { badge, code, facts, link, meter, note, section, table, tiles } from './widgets.js';

function problemCard(problem, withObject) {
	const [, advice, statement] = /^(.*?)(?:(?:^| )Run (.*;))?$/s.exec(problem.hint);

	return html('article', { class: `problem ${toneOf(problem.severity)}` },
		withObject && html('h4', {}, problem.node_id ? link(problem.node_id, problem.object) : problem.object),
		html('p', { class: 'message' }, problem.message[0].toUpperCase() + problem.message.slice(1)),
		advice && note(advice),
		statement && code(statement));
}

function progressCard(refresh) {
	const isWriting = refresh.phase === 'WRITING';
	const [done, all] = isWriting ? [refresh.rows_written, refresh.rows_computed] : [refresh.source_rows_read, refresh.source_rows_estimate];
	const amount = done === null ? '' : `: ${count(done)} of ${isWriting ? '' : 'about '}${counted(all, 'row')}`;

	return html('article', { class: 'problem busy' },
		html('h4', {}, `${refresh.schema_name}.${refresh.name}`),
		note(`${words(refresh.refresh_action)}, for ${duration(refresh.seconds)}. ${words(refresh.phase)}${amount}`),
		done !== null && meter(done / all));
}

// Shorter ones would only make the panel jump.
function longRefreshes(refreshes) {
	const long = refreshes.filter((refresh) => refresh.seconds > 1);

	return long.length > 0 && section('Refreshing', long.map(progressCard));
}

function closestToTarget(tables) {
	const share = (node) => node.current_lag_seconds / node.effective_lag_seconds;
	const scheduled = tables.filter((node) => node.effective_lag_seconds !== null && node.current_lag_seconds !== null);

	// Chosen by their lag but listed by name, so that a few tables keep their places.
	const closest = new Set([...scheduled].sort((a, b) => share(b) - share(a)).slice(0, 8));

	return scheduled.length > 0 && section('Lag against target', table(scheduled.filter((node) => closest.has(node)), [
		['Table', (node) => link(node.id, node.name), 'clipped'],
		['', (node) => meter(share(node), nodeTone(node)), 'gauge'],
		['Lag', (node) => duration(node.current_lag_seconds), 'number'],
		['Target', (node) => duration(node.effective_lag_seconds), 'number'],
	]));
}

// Tables that only suffer from another's problem share one card, after the causes.
function health(problems) {
	const echoes = problems.filter((problem) => problem.code.startsWith('UPSTREAM_'));

	return section('Health',
		problems.length === 0 && html('article', { class: 'problem good' }, html('p', { class: 'message' }, 'All is well.')),
		problems.filter((problem) => !echoes.includes(problem)).map((problem) => problemCard(problem, true)),
		echoes.length > 0 && html('article', { class: 'problem warning' },
			html('p', { class: 'message' }, `An upstream table holds up ${counted(echoes.length, 'table')}`),
			html('div', { class: 'links' }, echoes.map((problem) => link(problem.node_id, problem.object)))));
}

export function overview({ graph, problems, refreshing }) {
	const tables = graph.nodes.filter((node) => node.kind === 'DYNAMIC_TABLE');

	return [
		html('h2', {}, 'Overview'),
		tiles([
			[tables.length === 1 ? 'dynamic table' : 'dynamic tables', count(tables.length)],
			['up to date', count(tables.filter((node) => node.state === 'OK').length)],
			[problems.length === 1 ? 'problem' : 'problems', count(problems.length)],
		]),
		health(problems),
		longRefreshes(refreshing),
		closestToTarget(tables),
	];
}

function outcome(refresh) {
	const succeeded = refresh.state === 'SUCCEEDED';

	return html('span', { title: refresh.state_message || '' },
		badge(refresh.state, toneOf(refresh.state), words(succeeded ? refresh.refresh_action : refresh.state)));
}

function tableDetails(node, details) {
	const { table: about, lags, history, expectations } = details;
	const ratio = about.time_within_target_lag_ratio;

	return [
		tiles([
			['lag', duration(node.current_lag_seconds) || '–'],
			['within target', ratio === null ? '–' : `${Number((100 * ratio).toFixed(1))}%`],
			['rows', count(about.rows) || '–'],
		]),
		section('Lag', lags.length > 0 ? lagChart(lags, node.effective_lag_seconds, details.now)
			: note('It is measured while the table is scheduled.')),
		section('Definition', facts([
			['Target lag', targetOf(node)],
			['Refresh mode', words(about.refresh_mode)],
			['Reason', about.refresh_mode_reason],
			['Warehouse', about.warehouse],
			['Owner', about.owner],
			['Size', about.bytes !== null && size(about.bytes + about.state_bytes)],
			['Comment', about.comment],
		]), about.query === null ? note('A lock keeps its query from being read.') : code(about.query)),
		expectations.length > 0 && section('Expectations', table(expectations, [
			['Name', (each) => [each.name, note(each.condition)], 'wraps'],
			['Action', (each) => words(each.on_violation)],
			['State', (each) => badge(each.state)],
			['Rows', (each) => count(each.violations), 'number'],
		])),
		section('Refreshes', table(history, [
			['Started', (refresh) => time(refresh.refresh_start_time)],
			['Outcome', outcome],
			['Took', (refresh) => between(refresh.refresh_start_time, refresh.refresh_end_time), 'number'],
			['Rows', (refresh) => refresh.state === 'SUCCEEDED' && `+${count(refresh.rows_inserted)} −${count(refresh.rows_deleted)}`, 'number'],
		], 'None is on record.')),
	];
}

function taskDetails(node, { tasks }) {
	const task = tasks.find((each) => each.id === node.id);

	return task && section('Definition', facts([
		['Schedule', task.schedule],
		['Next run', time(task.next_scheduled_time)],
		['Condition', task.condition],
		['Warehouse', task.warehouse],
	]), code(task.body));
}

function neighbours(title, nodes) {
	return nodes.length > 0 && section(title, html('div', { class: 'links' }, nodes.map((node) => link(node.id, node.object))));
}

// Where the rest of what there is to say about a node comes from; or null.
export function detailsPath(node) {
	return { DYNAMIC_TABLE: `api/table?id=${node.id}`, TASK: 'api/tasks' }[node.kind] || null;
}

// "details" is what that path gave, an Error, or null while it is on its way.
export function nodePanel(node, { graph, problems, refreshing }, details) {
	const isTable = node.kind === 'DYNAMIC_TABLE';

	return [
		html('a', { class: 'back', href: '#pipeline' }, '← Overview'),
		html('h2', {}, html('span', {}, node.name), badge(node.state, nodeTone(node))),
		note(`${words(node.kind)} in ${node.schema_name}`),
		html('div', { class: 'problems' }, problems.filter((each) => each.node_id === node.id).map((each) => problemCard(each, false))),
		html('div', {}, longRefreshes(refreshing.filter((each) => each.id === node.id))),
		!isTable && node.state && section('Now', note(node.summary)),
		details instanceof Error ? note(`The details cannot be read: ${details.message}`)
			: details && (isTable ? tableDetails : taskDetails)(node, details),
		neighbours('Comes from', graph.nodes.filter((each) => node.inputs.includes(each.id))),
		neighbours('Feeds', graph.nodes.filter((each) => each.inputs.includes(node.id))),
	];
}
