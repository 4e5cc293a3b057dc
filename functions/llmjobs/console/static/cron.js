// A schedule's times in words.

const DAYS = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const AND = new Intl.ListFormat("en-US");

/** Null unless it is of a usual kind, since a wrong wording would be worse than none. */
export function cronInWords(cron) {
  const [minute, hour, day, month, weekday, ...more] = cron.trim().split(/\s+/);
  if (!weekday || more.length || month !== "*") return null;
  const [times, days] = [timesOf(minute, hour), daysOf(day, weekday)];
  if (!times || days === null) return null;
  return times.startsWith("at") ? `Every ${days || "day"} ${times}` : `Every ${times}${days && `, every ${days}`}`;
}

function timesOf(minute, hour) {
  if (hour === "*" && minute === "*") return "minute";
  if (hour === "*" && stepOf(minute, 60)) return `${stepOf(minute, 60)} minutes`;
  const minutes = numbersOf(minute, 0, 59);
  if (minutes?.length !== 1) return null;
  const past = minutes[0] ? ` at ${minutes[0]} past` : "";
  if (hour === "*") return `hour${past}`;
  if (stepOf(hour, 24)) return `${stepOf(hour, 24)} hours${past}`;
  const clock = (each) => [each, minutes[0]].map((part) => String(part).padStart(2, "0")).join(":");
  const hours = numbersOf(hour, 0, 23);
  return hours && `at ${AND.format(hours.map(clock))}`;
}

/** Empty for every day. */
function daysOf(day, weekday) {
  if (weekday === "*") {
    const dates = numbersOf(day, 1, 31);
    return day === "*" ? "" : dates && `month on day ${AND.format(dates.map(String))}`;
  }
  if (day !== "*") return null;
  const named = numbersOf(weekday, 0, 7)?.map((each) => DAYS[each]);
  return weekday === "1-5" ? "weekday" : named ? AND.format(new Set(named)) : null;
}

/** A step that does not divide the hour or the day leaves a shorter gap at its end. */
function stepOf(text, whole) {
  const step = Number(/^\*\/(\d+)$/.exec(text)?.[1]);
  return step > 1 && whole % step === 0 && step;
}

function numbersOf(text, least, most) {
  const numbers = /^\d+(,\d+)*$/.test(text) ? text.split(",").map(Number) : null;
  return numbers?.every((each) => each >= least && each <= most) ? numbers : null;
}
