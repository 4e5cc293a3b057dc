# A law firm's review: list a contract's clauses, rate each clause, and write a report.
#
#   llmjobs run contracts/ --workflow review.yaml --out reports.xlsx
#   llmjobs run contracts/ --workflow review.yaml --out reports.xlsx --step rate
#
# It names input.file, so it runs once for each document. --model replaces the model of every step.
input:
  client: the party that pays

steps:
  clauses:
    payload:
      model: gpt-4o-mini
      messages:
        - role: user
          content:
            - type: file
              file: {file_id: "{{ input.file }}"}
            - type: text
              text: List the clauses of this contract, each with its number and its text word for word.
      response_format:
        type: json_schema
        json_schema:
          name: clauses
          strict: true
          schema:
            type: object
            required: [clauses]
            additionalProperties: false
            properties:
              clauses:
                type: array
                minItems: 1
                items:
                  type: object
                  required: [number, text]
                  additionalProperties: false
                  properties:
                    number: {type: string}
                    text: {type: string}

  rate:
    for_each: steps.clauses.json.clauses
    # The model's answer sets the number of jobs, so give it a bound.
    max_items: 300
    payload:
      model: gpt-4o-mini
      messages:
        - role: user
          content: |
            We act for {{ input.client }}. Rate the risk of this clause to them, from 1 (none) to 5 (do not sign).

            Clause {{ item.number }}: {{ item.text }}
      response_format:
        type: json_schema
        json_schema:
          name: rating
          strict: true
          schema:
            type: object
            required: [reason, risk]
            additionalProperties: false
            properties:
              reason: {type: string}
              risk: {type: integer, minimum: 1, maximum: 5}

  report:
    model: gpt-4o-mini
    prompt: |
      We act for {{ input.client }}. Write a short report on {{ input.file.name }} for the partner in charge.
      Begin with whether to sign, and then take the riskiest clauses first.

      The clauses: {{ steps.clauses.json.clauses }}
      Their ratings, in the same order: {{ steps.rate.items[].json }}
