// Numbers and times in words. Times are in UTC, as in the API and in every notification.

const PREFIXES = ["", "k", "M", "G", "T", "P", "E"];
const PLAIN_UNITS = { dBm: "dBm", celsius: "°C", volts: "V" };
const NAMES = /\b(pfc|pcie|fec|crc|ecn|cnp|ber|rx|tx|mtu|pci|lid|gpu|dscp|dcqcn|rnr|nic)\b/g;

export const count = (number) => number.toLocaleString("en");

export function counted(number, noun, plural = `${noun}s`) {
  return `${count(number)} ${number === 1 ? noun : plural}`;
}

/** `pfc_rx_seconds` as `PFC RX seconds`. */
export function words(name) {
  const spaced = name.replaceAll("_", " ").replace(NAMES, (word) => word.toUpperCase());
  return spaced[0].toUpperCase() + spaced.slice(1).replace("dbm", "dBm").replace("CIE", "CIe");
}

function short(number) {
  if (number && Math.abs(number) < 0.001) return number.toExponential(1);
  return String(Number(number.toPrecision(3)));
}

export function scaled(number, unit = "") {
  const power = Math.min(6, Math.max(0, Math.floor(Math.log10(Math.abs(short(number))) / 3)));
  return `${short(number / 1000 ** power)}${unit && " "}${PREFIXES[power]}${unit}`;
}

export function percent(share) {
  if (share > 0 && share < 0.005) return "<1%";
  return `${Math.round(share * 100)}%`;
}

export function quantity(value, unit) {
  if (unit === "bytes/s") return scaled(value * 8, "b/s");
  if (unit === "seconds/s") return value > 0 && value < 1e-5 ? "<0.001%" : `${short(value * 100)}%`;
  if (unit === "transfers/s") return scaled(value, "T/s");
  if (unit === "events/s") return `${scaled(value * 60)}/min`;
  if (unit === "amperes") return `${short(value * 1000)} mA`;
  if (unit in PLAIN_UNITS) return `${short(value)} ${PLAIN_UNITS[unit]}`;
  return unit.endsWith("/s") ? `${scaled(value)}/s` : scaled(value);
}

export const clockTime = (time) => new Date(time).toISOString().slice(11, 19);
export const fullTime = (time) => `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`;

export function between(start, end) {
  const seconds = Math.max(0, Math.round((new Date(end) - new Date(start)) / 1000));
  const minutes = Math.floor(seconds / 60);
  if (seconds < 60) return `${seconds} s`;
  if (minutes < 60) return `${minutes} min`;
  if (minutes < 2880) return `${Math.floor(minutes / 60)} h${minutes % 60 ? ` ${minutes % 60} min` : ""}`;
  return `${Math.floor(minutes / 1440)} days`;
}

export const portName = (name) => (/^[\d/:.]+$/.test(name) ? `port ${name}` : name);
export const placeName = (place) => (place.port ? `${place.device} ${portName(place.port)}` : place.device);
