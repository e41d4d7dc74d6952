// Numbers, times and states, as people read them.

const UNITS = [[172800, 86400, 'days'], [7200, 3600, 'h'], [120, 60, 'min'], [1, 1, 's'], [0, 0.001, 'ms']];

const TONES = {
	good: ['OK', 'SUCCEEDED', 'MET', 'STARTED'],
	busy: ['EXECUTING', 'SCHEDULED', 'INFO'],
	warning: ['WARNING', 'VIOLATED', 'BROKEN', 'UPSTREAM_FAILED', 'CANCELLED', 'BLOCKED'],
	error: ['ERROR', 'FAILED', 'FAILED_AND_AUTO_SUSPENDED'],
};

export function duration(seconds) {
	if (seconds === null) {
		return '';
	}
	const [, size, unit] = UNITS.find(([from]) => Math.max(seconds, 0) >= from);
	const amount = Math.max(seconds, 0) / size;

	return `${amount < 10 ? Number(amount.toFixed(1)) : Math.round(amount)} ${unit}`;
}

// Date.parse() alone would drop the microseconds.
function epochSeconds(timestamp) {
	const [fraction] = /\.\d+/.exec(timestamp) || [''];

	return Date.parse(timestamp.replace(fraction, '')) / 1000 + Number(fraction);
}

export function between(start, end) {
	return start && end ? duration(epochSeconds(end) - epochSeconds(start)) : '';
}

export function count(number) {
	return number === null ? '' : number.toLocaleString('en');
}

export function counted(number, noun) {
	return `${count(number)} ${noun}${number === 1 ? '' : 's'}`;
}

export function size(bytes) {
	const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);

	return `${Number((bytes / 1024 ** power).toFixed(1))} ${['bytes', 'kB', 'MB', 'GB', 'TB'][power]}`;
}

export function time(value) {
	if (!value) {
		return '';
	}
	const date = new Date(value);
	const clock = date.toLocaleTimeString('en-GB');

	return date.toDateString() === new Date().toDateString() ? clock : `${date.toLocaleDateString('sv')} ${clock}`;
}

// NOT_LOADED becomes "Not loaded".
export function words(keyword) {
	return !keyword || keyword === 'OK' ? keyword || '' : keyword[0] + keyword.slice(1).toLowerCase().replace(/_/g, ' ');
}

export function toneOf(keyword) {
	return Object.keys(TONES).find((tone) => TONES[tone].includes(keyword)) || 'quiet';
}

export function nodeTone(node) {
	return toneOf(node.severity || node.state);
}

export function targetOf(node) {
	if (node.target_lag === 'DOWNSTREAM' && node.effective_lag_seconds !== null) {
		return `downstream, ${duration(node.effective_lag_seconds)}`;
	}
	return (node.target_lag || '').toLowerCase();
}
