/** Groups processes into services: those of one systemd service, or else of one family. */

/** @typedef {import("./api.js").Process} Process */
/** @typedef {{id: string, name: string, members: Process[]}} Service */

/**
 * @param {Process} a
 * @param {Process} b
 * @returns {number} Running ones first, in an order that holds still.
 */
function compareProcesses(a, b) {
  return (
    Number(b.state === "started") - Number(a.state === "started") ||
    (a.host || "").localeCompare(b.host || "") ||
    a.name.localeCompare(b.name) ||
    a.pid - b.pid
  );
}

/**
 * @param {Process} process
 * @param {Process[]} all
 * @returns {Process} Its earliest ancestor that is listed, or else itself.
 */
function founderOf(process, all) {
  // Pids are used again, so parents may form a ring.
  const line = [process];
  for (;;) {
    const { host, ppid } = line[0];
    const parent = all.find((other) => other.pid === ppid && other.host === host);
    if (!parent || line.includes(parent)) return line[0];
    line.unshift(parent);
  }
}

/**
 * Workers whose master is not traced are a family too: they have one parent and one name.
 *
 * @param {Process[]} processes
 * @returns {Service[]} A process that belongs with no other is a service by itself.
 */
export function groupServices(processes) {
  /** @type {Map<string, Service>} */
  const services = new Map();
  for (const process of [...processes].sort(compareProcesses)) {
    const founder = founderOf(process, processes);
    const unit = founder.unit && founder.unit.endsWith(".service") && founder.unit;
    const family = founder.ppid > 1 ? [founder.ppid, founder.name] : founder.pid;
    const id = JSON.stringify([founder.host, unit || family]);
    const service = services.get(id) || { id, name: unit || founder.name, members: [] };
    services.set(id, service);
    service.members.push(process);
  }
  return [...services.values()];
}
