// The texts and stacks to which the rest of the data refers by number. See html_stacks.c.
import { pageData } from "./dom.js";
import { unpack } from "./numbers.js";

/** @typedef {{name: string, file: string, line: number, isKernel: boolean, isInlined: boolean}} Frame */

/** @type {string[]} */
export const texts = pageData.texts;
export const STACKS_REMARK = pageData.stacks_are_cut ? "There are too many different stacks, so some lack their inner frames. " : "";

/** @type {Frame[]} */
const allFrames = unpack(pageData.frames, 5, ([name, file, line, isKernel, isInlined]) =>
  ({ name: texts[name], file: texts[file], line, isKernel: !!isKernel, isInlined: !!isInlined }));

/**
 * Innermost first.
 * @param {number} [stack]
 */
export function framesOf(stack) {
  const found = [];
  for (let node = stack; node; node = pageData.stacks[2 * node - 2]) found.push(allFrames[pageData.stacks[2 * node - 1]]);
  return found;
}

/**
 * Several frames in a row that have only their file for a name count as one.
 * @param {number} [stack]
 */
export const briefFramesOf = (stack) => framesOf(stack).filter(({ name }, index, all) => !index || name[0] !== "[" || name !== all[index - 1].name);

/**
 * " (cart.c:88)", or nothing.
 * @param {Frame} frame @param {boolean} [withFolders]
 */
export function sourceOf(frame, withFolders) {
  const file = withFolders ? frame.file : frame.file.slice(frame.file.lastIndexOf("/") + 1);
  return file ? ` (${file}${frame.line ? `:${frame.line}` : ""})` : "";
}
