// What the page's data says about the whole run.

const parse = (block) => JSON.parse(block.textContent);
const setting = parse(document.querySelector("script.setting"));
