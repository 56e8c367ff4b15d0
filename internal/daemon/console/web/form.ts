// A form for a JSON Schema. Each value has the type that the schema asks for, whatever it looks like.
import { html, nothing } from "lit";
import type { Schema } from "./api.ts";

export interface Form {
  fields: unknown;
  /** It returns undefined for a field that was left empty. */
  read(data: FormData): unknown;
}

interface Place {
  /** Unique in the form. */
  name: string;
  label: string;
  required: boolean;
}

interface Choice {
  value: unknown;
  title: string;
}

export function formOf(schema: Schema, label: string): Form {
  return fieldOf(schema, { name: "value", label, required: true });
}

function fieldOf(schema: Schema, place: Place): Form {
  // Pydantic writes an optional member as one of its type and null.
  const [only, ...others] = schema.anyOf?.filter(({ type }) => type !== "null") ?? [];
  if (only && others.length === 0) return fieldOf({ ...schema, anyOf: undefined, ...only }, place);

  const type = [schema.type].flat().find((name) => name !== "null");
  const one = choicesOf(schema);
  const several = type === "array" && schema.items && choicesOf(schema.items);
  if (schema.properties) return members(schema, place);
  if (one) return choose(schema, place, one, "radio");
  if (several) return choose(schema, place, several, "checkbox");
  if (type === "boolean") return choose(schema, place, yesOrNo, "radio");
  return entry(schema, place, type);
}

const yesOrNo = [
  { value: true, title: "Yes" },
  { value: false, title: "No" },
];

function choicesOf(schema: Schema): Choice[] | undefined {
  const titled = schema.oneOf ?? schema.anyOf;
  if (titled?.every((choice) => "const" in choice))
    return titled.map(({ const: value, title }) => ({ value, title: title ?? String(value) }));
  return schema.enum?.map((value, index) => ({ value, title: schema.enumNames?.[index] ?? String(value) }));
}

function members({ properties = {}, required = [] }: Schema, place: Place): Form {
  const forms = Object.entries(properties).map(([key, schema], index) => {
    const inner = { name: `${place.name}.${index}`, label: key, required: place.required && required.includes(key) };
    return { key, form: fieldOf(schema, inner) };
  });
  return {
    fields: forms.map(({ form }) => form.fields),
    read(data) {
      const given = forms.map(({ key, form }) => [key, form.read(data)]).filter(([, value]) => value !== undefined);
      return given.length > 0 || place.required ? Object.fromEntries(given) : undefined;
    },
  };
}

function hint({ description }: Schema) {
  return description ? html`<small class="muted">${description}</small>` : nothing;
}

function choose(schema: Schema, { name, label, required }: Place, choices: Choice[], type: "radio" | "checkbox"): Form {
  const preset: unknown[] = [schema.default].flat();
  const draw = ({ value, title }: Choice, index: number) =>
    html`<label>
      <input
        type=${type}
        name=${name}
        value=${index}
        ?checked=${preset.includes(value)}
        ?required=${required && type === "radio"}
      />${title}
    </label>`;
  return {
    fields: html`<fieldset class="choices">
      <legend>${schema.title ?? label}</legend>
      ${hint(schema)} ${choices.map(draw)}
    </fieldset>`,
    read(data) {
      const chosen = data.getAll(name).map((index) => choices[Number(index)]?.value);
      return type === "checkbox" && (required || chosen.length > 0) ? chosen : chosen[0];
    },
  };
}

/** A value of no simple type is written as JSON. Where the schema names no type, other text will do too. */
function entry(schema: Schema, { name, label, required }: Place, type?: string): Form {
  const isNumber = type === "number" || type === "integer";
  const isJSON = type !== "string" && !isNumber;
  const check = ({ target }: { target: HTMLInputElement }) =>
    target.setCustomValidity(type && isJSON && target.value && parse(target.value) === undefined ? "Write JSON." : "");
  const preset = typeof schema.default === "string" ? schema.default : JSON.stringify(schema.default);
  return {
    fields: html`<label class="entry">
      <span>${schema.title ?? label}</span>${hint(schema)}
      <input
        name=${name}
        type=${isNumber ? "number" : "text"}
        step=${type === "number" ? "any" : nothing}
        min=${schema.minimum ?? nothing}
        max=${schema.maximum ?? nothing}
        value=${preset ?? nothing}
        placeholder=${isJSON ? (type ? "JSON" : "Text or JSON") : nothing}
        autocomplete="off"
        ?required=${required}
        @input=${check}
      />
    </label>`,
    read(data) {
      const text = String(data.get(name));
      if (text === "") return undefined;
      if (isNumber) return Number(text);
      return isJSON && parse(text) !== undefined ? parse(text) : text;
    },
  };
}

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
