// A dataset's definition, and the corrections to it that a preview offers.

// What a GET adds to a definition.
const FACTS = ["name", "table", "version", "inferred", "loads", "rows", "has_table", "last_loaded_at", "due_at", "late", "first_format"];

export const definitionOf = (dataset) => Object.fromEntries(Object.entries(dataset).filter(([key]) => !FACTS.includes(key)));

/** The types and the key that the user has chosen, by the field's name. */
export class Corrections {
  types = new Map();
  inKey = new Map();

  /** The Table Schema that they make of these fields, or null if they change nothing. */
  applyTo(fields, schema) {
    const retyped = (each) => {
      const { name, title, description, constraints } = each;
      return this.typeOf(each) === each.type ? each : { name, title, description, constraints, type: this.typeOf(each) };
    };
    const oldKey = schema?.primaryKey ?? [];
    const names = new Set([...oldKey, ...fields.map((each) => each.name)]);
    const primaryKey = [...names].filter((name) => this.isInKey(name, schema));
    const isChanged = String(primaryKey) !== String(oldKey) || fields.some((each) => this.typeOf(each) !== each.type);
    return isChanged ? { ...schema, fields: fields.map(retyped), primaryKey } : null;
  }

  typeOf = (field) => this.types.get(field.name) ?? field.type;

  isInKey = (name, schema) => this.inKey.get(name) ?? Boolean(schema?.primaryKey?.includes(name));
}
