// Makes every table of the report sort and filter. The rows are already in the page.
'use strict';
{
  const FIRST_ROWS = 12;
  const collator = new Intl.Collator(undefined, { numeric: true });

  /**
   * Orders two cells; one without a known value comes last either way.
   * @param {HTMLTableCellElement} a
   * @param {HTMLTableCellElement} b
   * @param {number} direction 1 or -1
   * @returns {number}
   */
  const compare = (a, b, direction) => {
    const [x, y] = [a.dataset.value, b.dataset.value];
    if (x === undefined && y === undefined) return direction * collator.compare(a.textContent, b.textContent);
    if (x === undefined || y === undefined) return x === undefined ? 1 : -1;
    return direction * (Number(x) - Number(y));
  };

  /** @param {HTMLTableElement} table */
  const enhance = (table) => {
    const body = table.tBodies[0];
    const headings = [...table.rows[0].cells];
    const rows = [...body.rows].map((row) => ({
      row,
      text: [...row.cells].map((cell) => cell.textContent).join(' ').toLowerCase(),
    }));
    const filter = Object.assign(document.createElement('input'), {
      type: 'search', className: 'control', placeholder: 'Filter rows', ariaLabel: 'Filter rows', hidden: rows.length < 4,
    });
    const more = Object.assign(document.createElement('button'), { className: 'control' });
    const none = Object.assign(document.createElement('p'), { className: 'faint', textContent: 'No row matches.' });
    const foldsAt = table.classList.contains('matrix') ? Infinity : FIRST_ROWS;
    let unfolded = false;

    const show = () => {
      const words = filter.value.toLowerCase().split(/\s+/);
      let matches = 0;
      for (const { row, text } of rows) {
        row.hidden = !words.every((word) => text.includes(word)) || (++matches > foldsAt && !unfolded);
      }
      none.hidden = matches > 0;
      more.hidden = matches <= foldsAt;
      more.textContent = unfolded ? 'Show fewer rows' : `Show all ${matches} rows`;
    };

    /** @param {HTMLTableCellElement} heading */
    const sortBy = (heading) => {
      const first = heading.classList.contains('number') ? 'descending' : 'ascending';
      const order = heading.ariaSort ? (heading.ariaSort === 'ascending' ? 'descending' : 'ascending') : first;
      for (const other of headings) other.ariaSort = other === heading ? order : null;
      const column = heading.cellIndex;
      rows.sort((a, b) => compare(a.row.cells[column], b.row.cells[column], order === 'ascending' ? 1 : -1));
      body.append(...rows.map(({ row }) => row));
      show();
    };

    for (const heading of headings) {
      const button = document.createElement('button');
      button.append(...heading.childNodes);
      button.addEventListener('click', () => sortBy(heading));
      heading.append(button);
    }
    filter.addEventListener('input', show);
    more.addEventListener('click', () => {
      unfolded = !unfolded;
      show();
    });
    table.before(filter);
    table.after(none, more);
    show();
  };

  document.querySelectorAll('table:not(.u-legend)').forEach((table) => enhance(/** @type {HTMLTableElement} */ (table)));
}
