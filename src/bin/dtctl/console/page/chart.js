// A table's lag against its target, over time.

import { svg } from './dom.js';
import { duration, time } from './format.js';

const WIDTH = 380;
const HEIGHT = 132;
const PLOT = { left: 44, right: WIDTH - 2, top: 8, bottom: HEIGHT - 20 };

// As in lag_history().
const STEP_MS = 15000;
const LEAST_STEPS = 20;

// One bar for the greatest lag of each step.
export function lagChart(lags, target, now) {
	const end = Math.ceil(Date.parse(now) / STEP_MS) * STEP_MS;
	const start = Math.min(Date.parse(lags[0].start_time), end - LEAST_STEPS * STEP_MS);
	const highest = 1.1 * Math.max(target || 0, ...lags.map((lag) => lag.seconds));
	const x = (ms) => PLOT.left + (PLOT.right - PLOT.left) * (ms - start) / (end - start);
	const y = (seconds) => PLOT.bottom - (PLOT.bottom - PLOT.top) * seconds / highest;
	const level = (seconds, kind) => [
		svg('line', { class: kind, x1: PLOT.left, x2: PLOT.right, y1: y(seconds), y2: y(seconds) }),
		svg('text', { x: PLOT.left - 6, y: y(seconds) + 3.5, 'text-anchor': 'end' }, seconds ? duration(seconds) : '0'),
	];
	const bar = (lag) => svg('rect', {
		class: target !== null && lag.seconds > target ? 'warning' : 'busy',
		x: x(Date.parse(lag.start_time)),
		y: y(lag.seconds),
		width: 0.8 * (x(start + STEP_MS) - x(start)),
		height: PLOT.bottom - y(lag.seconds),
		rx: 1.5,
	}, svg('title', {}, `${time(lag.start_time)}: at most ${duration(lag.seconds)}`));
	const peak = highest / 1.1;
	const isClear = (seconds) => target === null || Math.abs(y(seconds) - y(target)) > 12;

	return svg('svg', { class: 'chart', viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: 'img', 'aria-label': 'Lag against its target, over time' },
		[0, peak].filter(isClear).map((seconds) => level(seconds, 'grid')),
		lags.map(bar),
		target !== null && level(target, 'target'),
		svg('text', { x: PLOT.left, y: HEIGHT - 4 }, time(start)),
		target !== null && svg('text', { x: (PLOT.left + PLOT.right) / 2, y: HEIGHT - 4, 'text-anchor': 'middle' }, '- - target'),
		svg('text', { x: PLOT.right, y: HEIGHT - 4, 'text-anchor': 'end' }, 'now'));
}
