// The forms that change a provider.

import { ApiError, get, put } from "./api.js";
import { h } from "./dom.js";
import { amountField, askForm, choiceField, countField, namesField, secretField, textField } from "./forms.js";

const PROTOCOLS = {
  "": "By its address",
  openai: "OpenAI",
  anthropic: "Anthropic",
  gemini: "Gemini",
  converse: "Converse",
};
const PRICES = { input: "Input", output: "Output", cached_input: "Cached input", cache_write: "Cache write" };
const LIMITS = [
  countField("requests_per_minute", "Requests a minute"),
  countField("tokens_per_minute", "Tokens a minute"),
  countField("max_in_flight", "Calls in flight"),
];
export const FEATURES = [
  [switchField("batch_api", "Batch API"), countField("batch_minimum", "Fewest lines in a batch")],
  [switchField("background", "Background mode"), switchField("responses", "Responses endpoint")],
  [switchField("stream_usage", "Usage in streams"), switchField("counts_max_tokens", "Limits count max_tokens")],
  [
    choiceField("documents", "Documents", { "": "The default", native: "As files", text: "As text" }),
    textField("price_list", "Price list"),
  ],
  [namesField("betas", "Betas"), namesField("extra_fields", "Extra fields")],
  switchField("allow_stored_references", "Stored references", "If on, tenants can name what others have stored there."),
];

export const keyField = (options) => secretField("api_key", "API key", options);

function switchField(name, label, hint) {
  const choice = choiceField(name, label, { "": "The default", true: "On", false: "Off" }, { hint });
  return { ...choice, read: ([value]) => (value ? value === "true" : null) };
}

export function providerIn({ data }, id) {
  const provider = data.find((each) => each.id === id);
  if (!provider) throw new ApiError(404, `There is no provider ${id}.`);
  return provider;
}

const readProvider = async (id) => providerIn(await get("v1/providers"), id);

const merged = (values, changes) =>
  Object.fromEntries(Object.entries({ ...values, ...changes }).filter(([, value]) => value != null));

/** A PUT replaces every setting, so `changesTo` is given them as they are now. The key stays unless one is given. */
async function change(id, changesTo) {
  const { settings } = await readProvider(id);
  const changes = changesTo(settings);
  // Saving would make an override of a provider that follows the settings file.
  if (!Object.keys(changes).length) return "Nothing was changed.";
  await put(`v1/providers/${id}`, merged(settings, { ...changes, api_key_env: null }));
  return `Saved ${id}. It is in force within 30 s.`;
}

function basics(keyHint, needsAddress = true) {
  return [
    textField("base_url", "Address", { required: needsAddress, hint: "The base URL, which often ends in /v1." }),
    choiceField("protocol", "Protocol", PROTOCOLS),
    keyField({ hint: keyHint }),
    LIMITS,
    namesField("tenants", "Only for these tenants", { hint: "Separated by commas. If empty, it is for all." }),
  ];
}

export function addProvider() {
  async function submit({ provider: id, ...settings }) {
    if (!/^[a-z\d][\w-]*$/i.test(id)) throw new ApiError(400, "provider: use letters, digits, - and _", "provider");
    const twin = (await get("v1/providers")).data.find((each) => each.id.toLowerCase() === id.toLowerCase());
    if (twin) throw new ApiError(409, `There is already a provider ${twin.id}.`, "provider");
    await put(`v1/providers/${id}`, settings);
    return `Added ${id}. Jobs reach it once a route names it.`;
  }

  const name = textField("provider", "Name", { required: true, maxlength: 40 });
  return askForm({ title: "New provider", verb: "Add", fields: [name, ...basics("It is never shown again.")], submit });
}

async function edit(id, title, fieldsFor) {
  const { settings } = await readProvider(id);
  const submit = (changes) => change(id, () => changes);
  return askForm({ title, verb: "Save", current: settings, fields: fieldsFor(settings), submit });
}

export function editBasics(id) {
  const hint = "If empty, the key stays. A new address needs a new key, from tenants too.";
  return edit(id, `Edit ${id}`, (settings) => basics(hint, !settings.bedrock_region));
}

export const editFeatures = (id) => edit(id, `Features of ${id}`, () => FEATURES);

export function setKey(id) {
  const field = keyField({ required: true, hint: "It replaces the present key, and is never shown again." });
  return askForm({ title: `A key for ${id}`, verb: "Save", fields: [field], submit: (key) => change(id, () => key) });
}

/** With no `name`, it asks for one. */
export async function editModel(id, name) {
  const known = name && ((await readProvider(id)).settings.models?.[name] ?? {});
  const priceField = ([part, label]) => amountField(part, label);
  const fields = [
    !name && textField("model", "Model", { required: true, hint: "The provider's own name for it." }),
    LIMITS,
    h("p.muted", "Prices are in US dollars for a million tokens. If all are empty, the listed ones apply."),
    Object.entries(PRICES).map(priceField),
    textField("batch_model", "Its name in batches", { hint: "Only if that differs, as at Azure." }),
  ];

  function submit({ model = name, input, output, cached_input, cache_write, ...rest }) {
    const given = Object.entries({ input, output, cached_input, cache_write }).filter(([, usd]) => usd !== undefined);
    return change(id, ({ models = {} }) => {
      if (!given.length && !Object.keys(rest).length) return {};
      const prices = merged(models[model]?.prices, Object.fromEntries(given));
      // A price that is left out would count as nothing.
      const missing = Object.keys(prices).length > 0 && ["input", "output"].find((part) => !(part in prices));
      if (missing) throw new ApiError(400, `${missing}: is needed beside the other prices, even if it is 0`, missing);
      return {
        models: merged(models, { [model]: orNull(merged(models[model], { ...rest, prices: orNull(prices) })) }),
      };
    });
  }

  const current = known && { ...known, ...known.prices };
  return askForm({ title: name ? `${name} at ${id}` : `A model of ${id}`, verb: "Save", current, fields, submit });
}

const orNull = (values) => (Object.keys(values).length ? values : null);

/** A null `value` removes it. */
export function changeHeader(id, name, value) {
  const isSame = (other) => other.toLowerCase() === name.toLowerCase();
  const others = (headers) => Object.fromEntries(Object.entries(headers).filter(([other]) => !isSame(other)));
  return change(id, ({ headers = {} }) => ({ headers: merged(others(headers), { [name]: value }) }));
}

export function setHeader(id) {
  const fields = [
    textField("headers", "Name", { required: true }),
    textField("value", "Value", { required: true, hint: "It is stored as plain text, so it must hold no secret." }),
  ];
  const submit = ({ headers: name, value }) => changeHeader(id, name, value);
  return askForm({ title: `A header for ${id}`, verb: "Save", fields, submit });
}
