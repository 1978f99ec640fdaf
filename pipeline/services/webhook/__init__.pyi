from .service import WebhookService as WebhookService
