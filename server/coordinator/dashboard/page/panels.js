// Draws every part of the page except the timeline. Each function draws one
// part from the coordinator's data.

import {element, link, show} from './dom.js';
import * as format from './format.js';

const TONES = {
  running: 'good',
  active: 'good',
  forming: 'wait',
  stuck: 'bad',
  failed: 'bad',
  ended: 'idle'
};
// With more workers than this, connected workers are shown only as dots.
const MAX_NAMED_WORKERS = 12;

const pill = (tone, text) => element('span', {class: `pill ${tone}`}, text);
const sum = (list, field) =>
    list.reduce((total, each) => total + Number(each[field]), 0);
const entry = (tone, name, note) =>
    [element('i', {class: `dot ${tone}`}), element('span', {}, name),
     element('small', {}, note)];
const more = (all, shown) => all > shown &&
    element('p', {class: 'faint'}, `and ${format.count(all - shown)} more`);

function table(title, header, rows, ...notes) {
  return element(
      'div', {class: 'card'}, element('h2', {}, title),
      element(
          'div', {class: 'scroll'},
          element(
              'table', {},
              element('tr', {}, header.map(text => element('th', {}, text))),
              rows.map(
                  row => element(
                      'tr', {}, row.map(cell => element('td', {}, cell)))))),
      ...notes);
}

export function showJobs({jobs, job_count}, current) {
  show(
      'jobs', element('h2', {}, `Jobs · ${format.count(job_count)}`),
      ...jobs.map(job => {
        const state = format.word(job.state);
        const note = `${format.plural(job.ranks, 'rank')} · ${state}${
            state === 'stuck' ?
                ' for ' + format.time(Math.round(job.seconds_stuck)) :
                ''}`;
        return link(
            {job: job.name}, job.name === current, {class: 'entry'},
            entry(TONES[state], job.name, note));
      }),
      more(job_count, jobs.length));
}

export function showWorkers({workers, worker_count}) {
  const tone = worker => !worker.connected ? 'bad' :
      worker.ranks > 0                     ? 'good' :
                                             'idle';
  const note = worker => worker.connected ?
      `${worker.peer.address} · ${format.plural(worker.ranks, 'rank')}` :
      `out of touch · lease ends in ${
          format.time(Math.ceil(parseFloat(worker.lease_left)))}`;
  const few = workers.length <= MAX_NAMED_WORKERS;
  const named = workers.filter(worker => few || !worker.connected)
                    .slice(0, MAX_NAMED_WORKERS);
  show(
      'workers', element('h2', {}, `Workers · ${format.count(worker_count)}`),
      ...named.map(
          worker => element(
              'div', {class: 'entry'},
              entry(tone(worker), worker.peer.name, note(worker)))),
      !few &&
          element(
              'div', {class: 'fleet'},
              workers.map(worker => element('i', {
                            class: `dot ${tone(worker)}`,
                            title: `${worker.peer.name}\n${note(worker)}`
                          }))),
      more(worker_count, workers.length));
}

function isTrouble(why) {
  return !['HEALTHY', 'UNKNOWN', 'IDLE'].includes(why.verdict);
}

export function showTitle(name, page, why) {
  const troubled = why && isTrouble(why);
  document.title = name ? `${troubled ? '⚠ ' : ''}${name} · Muster` : 'Muster';
  if (!name)
    return show(
        'title', element('h1', {}, 'No jobs yet'),
        element(
            'span', {class: 'faint'},
            'A job appears here once one of its ranks joins a group.'));
  const totals = page?.summary.totals ?? [];
  show(
      'title', element('h1', {}, name),
      page && element('span', {class: 'faint'}, [
        format.plural(
            Math.max(...page.groups.map(group => group.size)), 'rank'),
        format.plural(page.group_count, 'group'),
        format.plural(sum(totals, 'succeeded'), 'work'),
        format.bytes(sum(totals, 'bytes'))
      ].join(' · ')));
}

export function showVerdict(why) {
  if (!why) return show('verdict');
  const tone = isTrouble(why)                ? 'bad' :
      why.final || why.verdict !== 'HEALTHY' ? 'idle' :
                                               'good';
  const evidence = why.evidence.flatMap(line => {
    const [, who = '', what] =
        line.match(/^(ranks? .*?)  +(.*)$/) ?? [, , line];
    return [
      element('dt', {}, who), element('dd', {}, element('code', {}, what))
    ];
  });
  show(
      'verdict',
      element(
          'div', {class: `card verdict ${tone}`},
          element(
              'p', {}, pill(tone, why.verdict.replace('_', ' ')),
              element(
                  'span', {},
                  why.summary[0].toUpperCase() + why.summary.slice(1)),
              why.at_fault.length > 0 &&
                  element(
                      'span', {class: 'blame'},
                      `At fault: ${format.ranks(why.at_fault)}`)),
          evidence.length > 0 && element('dl', {class: 'evidence'}, evidence)));
}

function sparkline(values) {
  const top = Math.max(...values) || 1;
  return values.length > 2 &&
      element(
             'svg', {
               viewBox: `0 0 ${values.length - 1} 1`,
               preserveAspectRatio: 'none',
               'aria-hidden': true
             },
             element('polyline', {
               points:
                   values.map((value, i) => `${i},${1 - value / top}`).join(' ')
             }));
}

// `summaries` holds the job's recent summaries, oldest first.
export function showFigures(summaries, over) {
  if (summaries.length === 0) return show('figures');
  const figure = (title, value, note, tone = '', extra = null) => element(
      'div', {class: `card figure ${tone}`}, element('h2', {}, title),
      element('b', {}, value), element('small', {class: 'faint'}, note), extra);
  // Count only the selected group. A subgroup contains only some of the job's
  // ranks, so its rates cannot be added to those of other groups.
  const series = field => summaries.map(
      ({rates, group}) =>
          sum(rates.filter(rate => rate.group === group), field));
  const [works, data, waiting, running] = [
    'works_per_second', 'bytes_per_second', 'waiting', 'running'
  ].map(series);
  const [late] = summaries.at(-1).stragglers;
  show(
      'figures',
      figure(
          'Works', `${format.rate(works.at(-1))} / s`,
          `per rank in ${summaries.at(-1).group}${over ? ', at the end' : ''}`,
          '', sparkline(works)),
      figure(
          'Data', `${format.bytes(data.at(-1))}/s`,
          running.at(-1) > 0 ?
              `${format.bytes(data.at(-1) / running.at(-1))}/s while running` :
              'nothing has run',
          '', sparkline(data)),
      figure(
          'Waiting', format.percent(waiting.at(-1)),
          `of the time, and ${format.percent(running.at(-1))} running`, '',
          sparkline(waiting)),
      late ? figure(
                 'Straggler', format.ranks(late.ranks, 2),
                 `${format.time(late.cost_per_work)} per work, ${
                     format.percent(late.cost)} of the others' time`,
                 'slow') :
             figure('Straggler', 'none', 'no rank is repeatedly late'));
}

export function showGroups(job, page) {
  show(
      'groups',
      page &&
          table(
              'Groups', ['Name', 'Size', 'Generation', 'Timeout', 'State'],
              page.groups.map(group => {
                const state = format.word(group.state);
                return [
                  link({job, group: group.name}, false, {}, group.name),
                  format.count(group.size), group.generation?.number ?? '–',
                  format.time(group.options.timeout), pill(TONES[state], state)
                ];
              }),
              more(page.group_count, page.groups.length)));
}

export function showRates(summary) {
  if (!summary?.totals.length) return show('rates');
  const mean = (totals, field) => totals.succeeded > 0 ?
      format.time(parseFloat(totals[field]) / totals.succeeded) :
      '–';
  show(
      'rates',
      table(
          'Operators', ['Operator', 'Works', 'Failed', 'Waited', 'Ran'],
          summary.totals.slice(0, 200).map(
              totals =>
                  [element(
                       'span', {}, totals.operator, ' ',
                       element('span', {class: 'faint'}, totals.group)),
                   format.count(totals.succeeded), format.count(totals.failed),
                   mean(totals, 'waited'), mean(totals, 'ran')]),
          summary.works_without_detail > 0 &&
              element(
                  'small', {class: 'faint'},
                  `${
                      format.count(
                          summary
                              .works_without_detail)} works are counted, but not kept in detail.`)));
}
