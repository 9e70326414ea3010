// Stretches of time, in nanoseconds from the page's start.

/** @typedef {{start: number, length: number}} Interval */

/** @param {Interval} interval */
export const endOf = (interval) => interval.start + interval.length;

/** @param {Interval} one @param {Interval} other */
export const overlap = (one, other) => Math.max(0, Math.min(endOf(one), endOf(other)) - Math.max(one.start, other.start));

/**
 * The index of the first that ends after the time.
 * @param {Interval[]} inOrder @param {number} time
 */
export function firstAfter(inOrder, time) {
  let low = 0;
  for (let high = inOrder.length; low < high;) {
    const middle = (low + high) >> 1;
    if (endOf(inOrder[middle]) <= time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * Those that touch the range. They must be in order, and not overlap.
 * @template {Interval} Item
 * @param {Item[]} inOrder @param {Interval} range
 */
export function within(inOrder, range) {
  const first = firstAfter(inOrder, range.start), last = firstAfter(inOrder, endOf(range));
  return inOrder.slice(first, last < inOrder.length && inOrder[last].start <= endOf(range) ? last + 1 : last);
}

/** @param {Interval} one @param {Interval} other */
export const byStart = (one, other) => one.start - other.start || other.length - one.length;
