const $juel = { bool: (v) => v === true, join: (parts) => parts.join("") };
