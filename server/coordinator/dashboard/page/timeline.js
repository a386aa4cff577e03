// Draws the timeline, a grid with ranks as rows and works as columns. The later
// a rank arrived, the warmer the cell's color.

import {element, link, show} from './dom.js';
import * as format from './format.js';

const COLUMNS = 72;
const TICK_EVERY = 12;
const MAX_LANES = 8;
// A delay of fewer seconds than this never gets the warmest color.
const LEAST_LATENESS = 0.005;

let columns = [];

function lanes(job, {timeline, groups}) {
  const names = [...new Set([
    ...groups.slice(0, MAX_LANES).map(group => group.name), timeline.group
  ])];
  const legend = (kind, text) =>
      element('span', {}, element('i', {class: `cell ${kind}`}), text);
  return element(
      'div', {}, element('h2', {}, 'Timeline'),
      names.map(
          group => link(
              {job, group}, group === timeline.group && !timeline.transfers, {},
              group)),
      timeline.has_transfers &&
          link(
              {job, group: timeline.group, transfers: 1}, timeline.transfers,
              {}, 'sends and receives'),
      element(
          'span', {class: 'legend'}, legend('', 'on time'),
          legend('late', 'late'), legend('waiting', 'waiting'),
          legend('failed', 'failed'), legend('culprit', 'at fault')));
}

function drawCell(cell, at, guilty, scale) {
  const state =
      cell.state === 'STATE_UNSPECIFIED' ? 'missing' : format.word(cell.state);
  const node = element('i', {
    class: `cell ${state}${guilty && state !== 'succeeded' ? ' culprit' : ''}`,
    'data-at': at
  });
  if (cell.late > 0)
    node.style.setProperty('--lateness', format.percent(cell.late / scale));
  return node;
}

function grid({rows}, atFault, stragglers) {
  const scale = Math.max(
      LEAST_LATENESS,
      ...columns.flatMap(column => column.cells.map(cell => cell.late)));
  const node = element('div', {class: 'grid'});
  node.style.gridTemplateColumns =
      `max-content repeat(${COLUMNS}, minmax(0, 1fr))`;
  node.style.gridTemplateRows = `repeat(${rows.length}, ${
      rows.length <= 8      ? 22 :
          rows.length <= 16 ? 16 :
                              12}px)`;
  const padding = () =>
      Array.from({length: COLUMNS - columns.length}, () => element('i', {}));
  rows.forEach(({ranks}, row) => {
    const guilty = ranks.some(rank => atFault.has(rank));
    const slow = !guilty && ranks.some(rank => stragglers.has(rank));
    node.append(
        element(
            'span',
            {class: `label ${
                 guilty   ? 'bad' :
                     slow ? 'slow' :
                            ''}`},
            format.ranks(ranks, 1), guilty && ' · at fault', slow && ' · late'),
        ...columns.map(
            (column, index) =>
                drawCell(column.cells[row], `${index} ${row}`, guilty, scale)),
        ...padding());
  });
  node.append(
      element('i', {}),
      ...columns.map(
          ({work}, index) => element(
              'span', {class: 'tick'},
              index % TICK_EVERY === 0 && `#${work.sequence_number}`)));
  return node;
}

function describe(cell) {
  if (cell.state === 'STATE_UNSPECIFIED')
    return `rank ${cell.rank}: this work was not recorded`;
  if (cell.state !== 'STATE_SUCCEEDED')
    return `rank ${cell.rank}: ${format.word(cell.state)}`;
  return `rank ${cell.rank}: ${format.time(cell.late)} late, waited ${
      format.time(cell.waited)}, ran ${format.time(cell.ran)}`;
}

// Shows the details of the cell under the pointer, or else of the last column.
function showDetail() {
  const [index, row] =
      document.querySelector('#grid .cell:hover')?.dataset.at.split(' ') ??
      [columns.length - 1];
  if (!columns[index])
    return show(
        'detail', element('p', {class: 'faint'}, 'No works to show yet.'));
  const {work, cells} = columns[index];
  show(
      'detail',
      element(
          'p', {},
          element('code', {}, `#${work.sequence_number} ${work.signature}`),
          element('code', {class: 'faint'}, work.context.call_site),
          Object.entries(work.context.labels)
              .sort()
              .map(
                  ([key, value]) =>
                      element('code', {class: 'faint'}, `${key}=${value}`)),
          cells[row] && element('span', {}, describe(cells[row]))));
}

export function showTimeline(job, page, atFault, stragglers) {
  document.getElementById('timeline').hidden = !page?.timeline.rows.length;
  if (!page) return;
  columns = page.timeline.columns;
  show('lanes', lanes(job, page));
  show('grid', grid(page.timeline, atFault, stragglers));
  showDetail();
}

for (const type of ['pointerover', 'pointerleave'])
  document.getElementById('grid').addEventListener(type, showDetail);
