name: twilio
hosts: [api.twilio.com, "api.*.twilio.com", verify.twilio.com]
sources:
  - https://github.com/twilio/twilio-oai
# Twilio takes no idempotency key on these calls.
routes:
  - name: write
    match:
      method: POST
      path:
        - /2010-04-01/Accounts/*/Messages.json
        - /2010-04-01/Accounts/*/Messages
        - /2010-04-01/Accounts/*/Calls.json
        - /2010-04-01/Accounts/*/Calls
        - /2010-04-01/Accounts/*/Conferences/*/Participants.json
        - /2010-04-01/Accounts/*/IncomingPhoneNumbers.json
        - /2010-04-01/Accounts/*/IncomingPhoneNumbers/Local.json
        - /2010-04-01/Accounts/*/IncomingPhoneNumbers/Mobile.json
        - /2010-04-01/Accounts/*/IncomingPhoneNumbers/TollFree.json
  # A replayed approval would let a one-time code be used twice, and a key is for one holder.
  - name: check
    match: {method: POST, path: [/v2/Services/*/VerificationCheck, /2010-04-01/Accounts/*/Tokens.json, /2010-04-01/Accounts/*/*Keys.json]}
    effect: none
  # People ask for a code to be sent again, and Twilio updates by POST.
  - name: change
    match:
      method: POST
      path:
        - /v2/Services/*/Verifications
        - /2010-04-01/Accounts/*/*/*
        - /2010-04-01/Accounts/*/Conferences/*/Participants/*
    effect: inflight
