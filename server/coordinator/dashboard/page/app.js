// The dashboard's entry point. It polls the coordinator once a second while the
// page is visible. The URL's fragment selects the job and the group to show.

import * as panels from './panels.js';
import {showTimeline} from './timeline.js';

const INTERVAL_MS = 1000;
const HISTORY = 90;
const MAX_SINGLED_OUT = 8;

let overview = {jobs: [], workers: [], job_count: 0, worker_count: 0};
// The latest data about the selected job.
let shown = {name: '', summaries: []};

async function get(path, query = []) {
  // Leave out any user and password in the page's URL, which fetch() refuses.
  const url = new URL(
      `api/${path}?${new URLSearchParams(query)}`,
      location.origin + location.pathname);
  const response =
      await fetch(url, {signal: AbortSignal.timeout(5000)}).catch(() => {
        throw new Error(
            'The coordinator does not answer. This page may be out of date.');
      });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const place = () => new URLSearchParams(location.hash.slice(1));

// Returns the ranks of a verdict or a straggler. Returns none if they are
// numbered in a different top group than the timeline's ranks.
function ranksOf(finding, ranks) {
  const group =
      shown.page?.groups.find(({name}) => name === shown.page.timeline.group);
  return finding &&
          (!group ||
           (group.generation?.top?.group ?? group.name) === finding.group) ?
      ranks :
      [];
}

const atFault = () => ranksOf(shown.why, shown.why?.at_fault);
const stragglers = () => (shown.page?.summary.stragglers ??
                          []).flatMap(each => ranksOf(each, each.ranks));

function draw() {
  panels.showJobs(overview, shown.name);
  panels.showWorkers(overview);
  panels.showTitle(shown.name, shown.page, shown.why);
  panels.showVerdict(shown.why);
  panels.showFigures(shown.summaries, shown.why?.final);
  showTimeline(
      shown.name, shown.page, new Set(atFault()), new Set(stragglers()));
  panels.showGroups(shown.name, shown.page);
  panels.showRates(shown.page?.summary);
}

async function refreshPage() {
  overview = await get('overview');
  const name = place().get('job') ??
      (overview.jobs.some(job => job.name === shown.name) ?
           shown.name :
           overview.jobs[0]?.name ?? '');
  if (name !== shown.name) {
    shown = {name, summaries: []};
    refreshVerdict().then(draw, () => {});
  }
  if (!name) return;
  const job = shown;
  const singledOut = [...atFault(), ...stragglers()]
                         .slice(0, MAX_SINGLED_OUT)
                         .map(rank => ['rank', rank]);
  job.page = await get('job', [
    ['job', name], ...[...place()].filter(([key]) => key !== 'job'),
    ...singledOut
  ]);
  const {rates, stragglers: late} = job.page.summary;
  job.summaries = [
    ...job.summaries.slice(1 - HISTORY),
    {rates, stragglers: late, group: job.page.timeline.group}
  ];
}

async function refreshVerdict() {
  const job = shown;
  if (job.name) job.why = await get('why', {job: job.name});
}

async function refresh() {
  const trouble = document.getElementById('trouble');
  trouble.textContent =
      await refreshPage().then(() => '', error => error.message);
  trouble.hidden = !trouble.textContent;
  draw();
}

async function repeat(task) {
  while (true) {
    if (!document.hidden) await task();
    await new Promise(resolve => setTimeout(resolve, INTERVAL_MS));
  }
}

addEventListener('hashchange', refresh);
repeat(refresh);
// The verdict is polled separately, because it can take two seconds. Its errors
// are ignored, because refresh() gets and shows the same errors.
repeat(() => refreshVerdict().then(draw, () => {}));
