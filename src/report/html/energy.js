// Energy, which a page has only if its GPU has measured energies.

const hasEnergy = setting.energy != null;
const joules = orDash((amount) => withPrefix(amount * 1e9, 1000, ["n", "µ", "m", "", "k"], "J"));

/** A column for a table, in a list that is empty if there is no energy. */
const energyColumn = (joulesOf) => (hasEnergy ? [numberColumn("Energy", joulesOf, joules)] : []);

/** A bar for each component of a kernel or of the run, the greatest first. */
function energyBars({ energy_joules: total, energy_breakdown: breakdown }) {
  const row = ([name, amount]) => ({ name: setting.components[name], share: amount / total, title: joules(amount) });
  const rows = Object.entries(breakdown).map(row);
  return bars(rows.sort((a, b) => b.share - a.share));
}

const energyTotals = (of) => `${joules(of.energy_joules)} at ${scaled(of.average_watts, "W")}`;
const energyCard = (kernel) => hasEnergy && card("Energy", energyTotals(kernel), energyBars(kernel));

function runEnergyCard() {
  const { energy, energy_source: source } = setting;
  const aside = `${energyTotals(energy)}, from the energies of the ${source}`;
  return runCard("energy", "Energy of the run", aside, energyBars(energy));
}
