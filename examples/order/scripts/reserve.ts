const WAREHOUSES: Record<string, string> = { DE: "Leipzig", FR: "Lyon" };

export function main(country: string) {
  return { warehouse: WAREHOUSES[country] ?? "Leipzig" };
}
