// A fog's monthly quota: its use, and where that is heading.

import { h } from "../dom.js";
import { bytes, eventTime } from "../format.js";
import { badge } from "./widgets.js";

/** @import { Fog, Quota } from "../answers" */

/** @param {Fog} fog */
export const isUsedUp = ({ quota }) => quota?.is_used_up ?? false;

/** @param {Fog} fog */
export const isHeadingOver = ({ quota }) =>
  quota !== null && !quota.is_used_up && quota.projected_bytes > quota.limit_bytes;

/** @param {Quota} quota */
const monthEnd = (quota) => eventTime(quota.month_end).split(" ")[0];

/** @param {Fog} fog */
export function quotaNote(fog) {
  const { quota } = fog;
  if (quota === null) return null;
  const heading = `heading for ${bytes(quota.projected_bytes)} by ${monthEnd(quota)}`;
  const outlook = isHeadingOver(fog) ? badge("warn", heading) : heading;
  return h(
    "span.note.quota",
    {},
    `Quota: ${bytes(quota.used_bytes)} of ${bytes(quota.limit_bytes)}, `,
    quota.is_used_up ? badge("bad", `used up until ${monthEnd(quota)}`) : outlook,
  );
}
