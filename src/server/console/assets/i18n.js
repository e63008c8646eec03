// The interface's language, and numbers and times written in it.

import { chinese } from "./chinese.js";

const wanted = localStorage.getItem("tinacos.language") ?? navigator.language;
export let language = wanted.startsWith("zh") ? "zh-CN" : "en";

export function switchLanguage() {
  language = language === "en" ? "zh-CN" : "en";
  localStorage.setItem("tinacos.language", language);
}

/**
 * Translates a phrase and fills in its `{0}`, `{1}`… A phrase without a translation is a type error.
 * @param {keyof typeof chinese} phrase @param {(string | number)[]} values
 */
export function t(phrase, ...values) {
  const text = language === "en" ? phrase : chinese[phrase];
  return text.replace(/\{(\d)\}/g, (_, index) => values[index].toLocaleString(language));
}

/** @param {number} count */
export function bytes(count) {
  const power = count < 1 << 10 ? 0 : count < 1 << 20 ? 1 : 2;
  const amount = (count / 1024 ** power).toLocaleString(language, { maximumFractionDigits: 1 });
  return `${amount} ${["B", "KiB", "MiB"][power]}`;
}

/** @param {number} seconds @returns {[number, Intl.RelativeTimeFormatUnit]} */
function inLargestUnit(seconds) {
  if (seconds < 60) return [Math.floor(seconds), "second"];
  if (seconds < 3600) return [Math.floor(seconds / 60), "minute"];
  if (seconds < 86400) return [Math.floor(seconds / 3600), "hour"];
  return [Math.floor(seconds / 86400), "day"];
}

/** @param {number} seconds */
export function duration(seconds) {
  const [count, unit] = inLargestUnit(seconds);
  return count.toLocaleString(language, { style: "unit", unit, unitDisplay: "long" });
}

/** How long ago a time was, or its date if that says more. @param {number} time */
export function ago(time) {
  const seconds = (Date.now() - time) / 1000;
  if (Math.abs(seconds) < 60) return t("just now");
  if (seconds > 0 && seconds < 7 * 86400) return t("{0} ago", duration(seconds));
  return new Date(time).toLocaleDateString(language, { dateStyle: "medium" });
}
